package model

import (
	"regexp"
	"strings"
)

var (
	// A password may hold slashes, as Amazon's keys do. What looks like host:port/path@tag has none.
	urlUser  = regexp.MustCompile(`://(?:[^\s"'\\/]*|[^\s"'\\/:\[]*:\d*[^\s"'\\/\d][^\s"'\\?]*|[^\s"'\\/:\[]*:/[^\s"'\\?]*)@`)
	urlQuery = regexp.MustCompile(`(://[^\s"'\\?]*)\?[^\s"'\\]*`)
)

// WithoutCredentials takes the user, the password and the query out of each URL in a text.
// A model may be named by a signed URL, which vLLM then puts in its labels and its log.
func WithoutCredentials(text string) string {
	if !strings.Contains(text, "://") || !strings.ContainsAny(text, "@?") {
		return text
	}
	return urlQuery.ReplaceAllString(urlUser.ReplaceAllString(text, "://"), "$1")
}
