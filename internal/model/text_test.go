package model

import "testing"

func TestCleanText(t *testing.T) {
	for text, want := range map[string]string{
		"qwen 通义":       "qwen 通义",
		"12345678901":   "12345678901",
		"123456789012":  "12345678901…",
		"1234567890通义":  "1234567890通…",
		"a\x1b[2J\n":    "a\ufffd[2J\ufffd",
		"a\xffb\u202ec": "a\ufffdb\ufffdc",
	} {
		got := CleanText(text, 11)
		if again := CleanText(got, 11); got != want || again != want {
			t.Errorf("CleanText(%q) = %q, then %q; want %q", text, got, again, want)
		}
	}
}
