package verify

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

// KeyVariable holds the API key where no file is given.
const KeyVariable = "KVSCOPE_API_KEY"

const maxKeyBytes = 16 << 10

// ReadKey returns the key in the file, or else in fallback. Its errors quote
// neither the content nor the path, which may be a key given by mistake.
func ReadKey(file, fallback string) (string, error) {
	text := fallback
	if file != "" {
		content, err := readStart(file)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			return "", fmt.Errorf("the file cannot be read: %w", pathErr.Err)
		}
		text = string(content)
	}
	key := strings.TrimPrefix(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")), "Bearer ")
	if file != "" && key == "" || len(text) > maxKeyBytes || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("it must hold the key, in plain ASCII, and nothing else")
	}
	return key, nil
}

func readStart(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxKeyBytes+1))
}
