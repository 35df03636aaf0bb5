package verify

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/kvscope/kvscope/internal/config/userfile"
)

// KeyVariable holds the API key where no file is given.
const KeyVariable = "KVSCOPE_API_KEY"

const maxKeyBytes = 16 << 10

// ReadKey returns the key in the file, or else in fallback. Its errors quote
// neither the content nor the path, which may be a key given by mistake.
func ReadKey(file, fallback string) (string, error) {
	text := fallback
	if file != "" {
		content, err := userfile.Read(file)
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
