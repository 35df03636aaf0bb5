package rule

import (
	"regexp/syntax"
	"strings"
)

// keywordsOf returns texts of which every match of the expression holds at least
// one. It returns none if there is no such set of texts long enough for the sieve.
func keywordsOf(expression string) []string {
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return nil
	}
	if keywords := required(tree); shortest(keywords) >= minKeyword {
		return keywords
	}
	return nil
}

func required(tree *syntax.Regexp) (keywords []string) {
	switch tree.Op {
	case syntax.OpLiteral:
		for _, piece := range strings.FieldsFunc(string(tree.Rune), escapedInJSON) {
			keywords = better(keywords, []string{piece})
		}
	case syntax.OpCapture, syntax.OpPlus:
		return required(tree.Sub[0])
	case syntax.OpConcat:
		for _, part := range tree.Sub {
			keywords = better(keywords, required(part))
		}
	case syntax.OpAlternate:
		for _, branch := range tree.Sub {
			more := required(branch)
			if len(more) == 0 {
				return nil
			}
			keywords = append(keywords, more...)
		}
	default:
	}
	return keywords
}

// escapedInJSON tells what a keyword must not hold, since lines are sieved before they are decoded.
func escapedInJSON(r rune) bool { return r < ' ' || r > '~' || strings.ContainsRune(`"'\/<>&`, r) }

func better(a, b []string) []string {
	if shortest(b) > shortest(a) {
		return b
	}
	return a
}

func shortest(texts []string) (length int) {
	for i, text := range texts {
		if i == 0 || len(text) < length {
			length = len(text)
		}
	}
	return length
}
