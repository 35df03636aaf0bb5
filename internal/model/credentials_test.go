package model

import (
	"net/url"
	"strings"
	"testing"
)

func TestWithoutCredentials(t *testing.T) {
	for text, want := range map[string]string{
		"https://me:pw@host/m?sig=a/b&x=1":              "https://host/m",
		"https://token@host:8443":                       "https://host:8443",
		"redis://:p@ss@host:6379/0":                     "redis://host:6379/0",
		"s3://AKIA:ab/c+d@bucket/m":                     "s3://bucket/m",
		"s3://AKIA:/abc@bucket/m":                       "s3://bucket/m",
		`a{model_name="s3://b/m?sig=1",engine="0"} 1`:   `a{model_name="s3://b/m",engine="0"} 1`,
		"'gs://b?k=1' or gs://u:p@c failed: why? a@b.c": "'gs://b' or gs://c failed: why? a@b.c",
		"https://host?by=a@b&to=https://c&sig=1 x":      "https://host x",
		"s3://a/m,s3://me:pw@b/m":                       "s3://a/m,s3://b/m",
		"oci://registry:5000/qwen@sha256:ab":            "",
		"hf://Qwen/Qwen3@main":                          "",
		"tcp://[::1]:5600/a@b":                          "",
		"what? me@host":                                 "",
	} {
		if want == "" {
			want = text
		}
		if got := WithoutCredentials(text); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func FuzzWithoutCredentials(f *testing.F) {
	f.Add("me", "p@ss/word", "sig/?")
	f.Fuzz(func(t *testing.T, user, password, signature string) {
		signed := url.URL{Scheme: "s3", User: url.UserPassword(user, password), Host: "host:9000", Path: "/m", RawQuery: url.Values{"sig": {signature}}.Encode()}
		if got := WithoutCredentials("at '" + signed.String() + "'."); got != "at 's3://host:9000/m'." {
			t.Errorf("%s became %s", &signed, got)
		}
		// Quotes tell a client's text from the engine's, and end a label.
		if clean := WithoutCredentials(user); strings.Count(clean, `"`) != strings.Count(user, `"`) || strings.Count(clean, "'") != strings.Count(user, "'") {
			t.Errorf("%q became %q", user, clean)
		}
	})
}
