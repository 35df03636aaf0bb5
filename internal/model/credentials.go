package model

import "strings"

// WithoutCredentials takes the user, the password and the query out of each URL in a text.
// A model may be named by a signed URL, which vLLM then puts in its labels and its log.
func WithoutCredentials(text string) string {
	before, after, hasURL := strings.Cut(text, "://")
	if !hasURL || !strings.ContainsAny(after, "@?") {
		return text
	}
	var clean strings.Builder
	clean.WriteString(before)
	// inQuery is set while a query goes on, since it may hold a URL of its own.
	inQuery := false
	for part := range strings.SplitSeq(after, "://") {
		end := strings.IndexAny(part, " \t\r\n\"'`\\")
		if end < 0 {
			end = len(part)
		}
		if !inQuery {
			var address string
			address, _, inQuery = strings.Cut(withoutUser(part[:end]), "?")
			clean.WriteString("://" + address)
		}
		clean.WriteString(part[end:])
		inQuery = inQuery && end == len(part)
	}
	return clean.String()
}

// withoutUser takes a URL after its scheme.
func withoutUser(address string) string {
	beforeQuery, _, _ := strings.Cut(address, "?")
	authority, _, _ := strings.Cut(beforeQuery, "/")
	if at := strings.LastIndex(authority, "@"); at >= 0 {
		return address[at+1:]
	}
	// A password may hold a slash, as Amazon's keys do. But host:port/path@tag has no password.
	_, port, hasColon := strings.Cut(authority, ":")
	if isPort := port != "" && strings.Trim(port, "0123456789") == ""; hasColon && !isPort && !strings.HasPrefix(authority, "[") {
		return address[strings.LastIndex(beforeQuery, "@")+1:]
	}
	return address
}
