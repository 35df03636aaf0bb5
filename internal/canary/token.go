package canary

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"os"

	"github.com/kvscope/kvscope/internal/config/userfile"
)

// TokenVariable holds the token when no file is named. A flag would show it to every user of the node.
const TokenVariable = "KVSCOPE_PROBE_TOKEN"

// Token is the secret that a listener shares with its peers.
type Token []byte

// ReadToken reads the file, or TokenVariable if the path is empty.
func ReadToken(path string) (Token, error) {
	const shortest, longest = 16, 4096
	text := []byte(os.Getenv(TokenVariable))
	if path != "" {
		var err error
		text, err = userfile.Read(path)
		if err != nil {
			return nil, err
		}
	}
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	if len(text) < shortest || len(text) > longest {
		return nil, fmt.Errorf("both sides need the same token of %d to %d characters, in $%s or --token-file; `openssl rand -hex 16` makes one",
			shortest, longest, TokenVariable)
	}
	return text, nil
}

// proof shows that one end of this very TLS session has the token. It is of no
// use in another session, so it can be neither replayed nor relayed.
func (t Token) proof(conn *tls.Conn, role string) ([]byte, error) {
	state := conn.ConnectionState()
	session, err := state.ExportKeyingMaterial("EXPORTER-kvscope-probe", []byte(role), sha256.Size)
	mac := hmac.New(sha256.New, t)
	mac.Write(session)
	return mac.Sum(nil), err
}

func (t Token) prove(conn *tls.Conn, role string) error {
	proof, err := t.proof(conn, role)
	if err == nil {
		_, err = conn.Write(proof)
	}
	return err
}

func (t Token) verify(conn *tls.Conn, role string) (proven bool, err error) {
	got := make([]byte, sha256.Size)
	if _, err := io.ReadFull(conn, got); err != nil {
		return false, err
	}
	want, err := t.proof(conn, role)
	return err == nil && hmac.Equal(got, want), err
}
