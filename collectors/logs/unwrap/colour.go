package unwrap

import "bytes"

const escape = 0x1b

// escapeSpellings are what becomes of ESC in a terminal, a pager, a repr, syslog and a web page.
var escapeSpellings = []string{"\x1b", "^[", "ESC", `\x1b`, `\u001b`, `\033`, `\e`, "#033", "\ufffd", "␛", "←"}

// appendPlain appends text without its colour codes, whose ESC may be spelled out or lost.
func appendPlain(plain, text []byte) []byte {
	for {
		open := bytes.IndexByte(text, '[')
		if open < 0 {
			return append(plain, text...)
		}
		end := open + 1
		for end < len(text) && (text[end] == ';' || '0' <= text[end] && text[end] <= '9') {
			end++
		}
		plain = append(plain, text[:open]...)
		if end < len(text) && (text[end] == 'm' || text[end] == 'K') {
			// With neither ESC nor a number, it is a word such as [metrics.py:103].
			if before := trimEscape(plain); len(before) < len(plain) || end > open+1 && text[end] == 'm' {
				plain, text = before, text[end+1:]
				continue
			}
		}
		plain, text = append(plain, text[open:end]...), text[end:]
	}
}

func trimEscape(text []byte) []byte {
	for _, spelling := range escapeSpellings {
		if start := len(text) - len(spelling); start >= 0 && string(text[start:]) == spelling {
			return text[:start]
		}
	}
	return text
}
