package explain

import (
	"unicode/utf8"

	"golang.org/x/text/transform"
)

// typed has the plain forms of what chats, web pages and word processors put in pasted text.
var typed = map[rune]string{
	'\u00a0': " ", '\u202f': " ", '\u200b': "", '\ufeff': "",
	'‘': "'", '’': "'", '“': `"`, '”': `"`, '‑': "-",
	'│': " ", // the border of a pane, as in k9s
}

// unpaste is a transformer that undoes those changes. It leaves invalid UTF-8 as it is.
type unpaste struct {
	transform.NopResetter
	// carriageReturns is set if lines end in CR alone.
	carriageReturns bool
}

func (u unpaste) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		if len(dst)-written < utf8.UTFMax {
			return written, read, transform.ErrShortDst
		}
		if plain := leadingASCII(src[read:]); len(plain) > 0 {
			n := copy(dst[written:], plain)
			for i := written; u.carriageReturns && i < written+n; i++ {
				if dst[i] == '\r' {
					dst[i] = '\n'
				}
			}
			written, read = written+n, read+n
			continue
		}
		if !atEOF && !utf8.FullRune(src[read:]) {
			return written, read, transform.ErrShortSrc
		}
		r, size := utf8.DecodeRune(src[read:])
		if plain, changed := typed[r]; changed {
			written += copy(dst[written:], plain)
		} else {
			written += copy(dst[written:], src[read:read+size])
		}
		read += size
	}
	return written, read, nil
}

func leadingASCII(text []byte) []byte {
	for i, b := range text {
		if b >= utf8.RuneSelf {
			return text[:i]
		}
	}
	return text
}
