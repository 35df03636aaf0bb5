package rule

import (
	"regexp"
	"strings"
	"testing"
)

// FuzzSieve checks that the sieve never hides a line from a pattern that matches it.
func FuzzSieve(f *testing.F) {
	f.Add(`(?i)remote (?:agent gone|peer lost)+ \d`, "a REMOTE peer lost 1")
	f.Add(`(handshake failed)?|timed out again`, "xx")
	f.Fuzz(func(t *testing.T, expression, text string) {
		regex, err := regexp.Compile(expression)
		// Unicode folds the Kelvin sign to k and the long s to s, which the sieve does not.
		if err != nil || !regex.MatchString(text) || strings.ContainsAny(text, "\u212a\u017f") {
			return
		}
		var s sieve
		s.add(0, keywordsOf(expression))
		if len(s.candidates([]byte(text))) == 0 {
			t.Errorf("%q hides %q", keywordsOf(expression), text)
		}
	})
}

// FuzzMarkWildcards wants any pattern of the operator's to match the same text once it is marked.
func FuzzMarkWildcards(f *testing.F) {
	f.Add(`(?i)(a.*?|(?P<peer>\S+))? b[^c]{2,}$`, "xa y bdd")
	f.Fuzz(func(t *testing.T, expression, text string) {
		regex, err := regexp.Compile(expression)
		if err != nil {
			return
		}
		marked, err := markWildcards(expression)
		if err != nil {
			t.Fatal(err)
		}
		if got, want := marked.FindString(text), regex.FindString(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestRecentKeepsItsLastKeysAndAtMostTwiceAsMany(t *testing.T) {
	r := Recent[int, bool]{Limit: 10}
	var forgotten int64
	for key := range 1000 {
		forgotten += r.Put(key, true)
	}
	if held := len(r.newer) + len(r.older); held > 20 || forgotten != int64(1000-held) || !r.Get(990) || r.Get(0) {
		t.Errorf("holds %d keys, and forgot %d", held, forgotten)
	}
}
