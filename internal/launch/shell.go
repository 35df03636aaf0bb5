package launch

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Unknown stands in a text for a part that only running it would tell. No argument can hold it.
const Unknown = "\x00"

const (
	// maxScriptBytes bounds what a script's variables expand to, all together.
	maxScriptBytes = 256 << 10
	maxScriptDepth = 3
	// maxInvocations is above the branches of any real script.
	maxInvocations = 8
)

// invocation is a command that starts a server, with the variables that are known then.
type invocation struct {
	argv []string
	env  map[string]string
}

// script follows enough of a shell to tell a server's arguments. It runs nothing.
type script struct {
	text      string
	variables map[string]string
	// arguments are $0, $1 and so on.
	arguments []string
	// level counts the scripts around this one, and branches the open if, case and loops.
	level, branches int
	budget          *int

	word   strings.Builder
	inWord bool
	// redirected is set while the next word is a file's name.
	redirected bool
	// guarded is set while the command runs only if a test says so.
	guarded bool
	words   []string
	found   []invocation
}

var (
	assignment   = regexp.MustCompile(`(?s)^([A-Za-z_]\w*)(\+?)=(.*)$`)
	variableName = regexp.MustCompile(`^(?:[A-Za-z_]\w*|[0-9@*#?!$-])`)
)

func (s *script) run() []invocation {
	for s.text != "" && *s.budget >= 0 {
		switch c := s.next(); c {
		case ' ', '\t', '\r':
			s.endWord()
		case '\n', ';', '&', '|', '(', ')':
			s.endWord()
			tested := len(s.words) > 0 && slices.Contains([]string{"[", "[[", "test"}, s.words[0])
			s.endCommand()
			s.guarded = c == '&' && s.skip("&") && tested || c == '|' && s.skip("|")
		case '<', '>':
			if _, err := strconv.Atoi(s.word.String()); err == nil {
				s.word.Reset() // the 2 of 2>&1
				s.inWord = false
			}
			s.endWord()
			s.text, s.redirected = strings.TrimLeft(s.text, "<>&"), true
		case '\'':
			s.add(s.until("'"))
		case '"':
			s.quoted()
		case '\\':
			if !s.skip("\n") && s.text != "" {
				s.add(string([]byte{s.next()}))
			}
		case '$', '`':
			s.split(s.expand(c))
		case '#':
			if !s.inWord {
				s.text = "\n" + s.after("\n")
				continue
			}
			fallthrough
		default:
			s.add(string([]byte{c}))
		}
	}
	if *s.budget < 0 {
		return nil // a command that is cut short would mislead
	}
	s.endWord()
	s.endCommand()
	return s.found
}

func (s *script) next() byte {
	c := s.text[0]
	s.text = s.text[1:]
	return c
}

func (s *script) skip(prefix string) (found bool) {
	s.text, found = strings.CutPrefix(s.text, prefix)
	return found
}

func (s *script) until(end string) (before string) {
	before, s.text, _ = strings.Cut(s.text, end)
	return before
}

func (s *script) after(end string) string {
	s.until(end)
	return s.text
}

func (s *script) add(text string) {
	s.word.WriteString(text)
	s.inWord = true
}

// split adds an expansion that is not in quotes.
func (s *script) split(text string) {
	const maxName = 128
	if word := s.word.String(); assignment.MatchString(word[:min(len(word), maxName)]) {
		s.add(text)
		return
	}
	for _, c := range []byte(text) {
		if c == ' ' || c == '\t' || c == '\n' {
			s.endWord()
		} else {
			s.add(string([]byte{c}))
		}
	}
}

func (s *script) quoted() {
	if s.skip(`$@"`) || s.skip(`${@}"`) {
		for _, argument := range s.arguments[min(1, len(s.arguments)):] {
			s.add(s.spend(argument))
			s.endWord()
		}
		return
	}
	for s.add(""); s.text != "" && !s.skip(`"`); {
		switch c := s.next(); {
		case c == '\\' && s.skip("\n"):
		case c == '\\' && s.text != "" && strings.ContainsRune("$`\"\\", rune(s.text[0])):
			s.add(string([]byte{s.next()}))
		case c == '$', c == '`':
			s.add(s.expand(c))
		default:
			s.add(string([]byte{c}))
		}
	}
}

// expand reads what follows a $ or a backquote.
func (s *script) expand(opener byte) string {
	var name string
	switch {
	case opener == '`':
		s.until("`")
		return Unknown
	case s.skip("("):
		s.enclosed('(', ')')
		return Unknown
	case s.skip("{"):
		var hasDefault bool
		if name, _, hasDefault = strings.Cut(s.enclosed('{', '}'), ":-"); hasDefault && s.variables[name] == "" {
			return Unknown // the image may set it
		}
	default:
		if name = variableName.FindString(s.text); name == "" {
			return "$"
		}
		s.skip(name)
	}
	if name == "@" || name == "*" {
		return s.spend(strings.Join(s.arguments[min(1, len(s.arguments)):], " "))
	}
	if n, err := strconv.Atoi(name); err == nil && n >= 0 && n < len(s.arguments) {
		return s.spend(s.arguments[n])
	}
	if value, known := s.variables[name]; known {
		return s.spend(value)
	}
	return Unknown
}

func (s *script) spend(text string) string {
	if *s.budget -= len(text) + 1; *s.budget < 0 {
		s.text = "" // no real script is this large
		return Unknown
	}
	return text
}

func (s *script) enclosed(opener, closer byte) string {
	text := s.text
	for depth := 1; s.text != ""; {
		switch s.next() {
		case opener:
			depth++
		case closer:
			if depth--; depth == 0 {
				return text[:len(text)-len(s.text)-1]
			}
		}
	}
	return text
}

func (s *script) endWord() {
	if !s.inWord {
		return
	}
	if !s.redirected {
		s.words = append(s.words, s.word.String())
	}
	s.word.Reset()
	s.inWord, s.redirected = false, false
}

func (s *script) endCommand() {
	words := s.words
	s.words, s.redirected = nil, false
	for len(words) > 0 && slices.Contains([]string{"if", "while", "until", "then", "elif", "else", "do", "{", "!"}, words[0]) {
		if slices.Contains([]string{"if", "while", "until", "{"}, words[0]) {
			s.branches++
		}
		words = words[1:]
	}
	if len(words) == 0 {
		return
	}
	switch words[0] {
	case "fi", "done", "esac", "}":
		s.branches = max(0, s.branches-1)
	case "case", "for":
		s.branches++
		fallthrough
	case "read", "unset":
		for _, name := range words[1:] {
			delete(s.variables, name)
		}
	case "source", ".":
		clear(s.variables)
	case "shift", "set":
		if words[0] == "shift" || slices.Contains(words, "--") {
			s.arguments = []string{Unknown, Unknown}
		}
	case "export", "local", "readonly", "declare":
		s.assign(words[1:])
	case "eval":
		s.nest(strings.Join(words[1:], " "), s.arguments, s.variables)
	default:
		if slices.ContainsFunc(words, func(word string) bool { return !assignment.MatchString(word) }) {
			s.command(words)
		} else {
			s.assign(words)
		}
	}
}

func (s *script) assign(words []string) {
	for _, word := range words {
		switch m := assignment.FindStringSubmatch(word); {
		case m == nil:
		case s.branches > 0, s.guarded, m[2] == "+":
			delete(s.variables, m[1])
		default:
			s.variables[m[1]] = m[3]
		}
	}
}

func (s *script) nest(text string, arguments []string, variables map[string]string) {
	if s.level < maxScriptDepth && len(s.found) < maxInvocations {
		inner := script{text: s.spend(text), variables: variables, arguments: arguments, level: s.level + 1, branches: s.branches, budget: s.budget}
		s.found = append(s.found, inner.run()...)
	}
}

var (
	shells = regexp.MustCompile(`(^|/)(ba|da|a|z)?sh$`)
	// wrappers run the rest of their arguments, after options of their own.
	wrappers   = regexp.MustCompile(`(^|/)(exec|env|nohup|setsid|time|nice|stdbuf|numactl|taskset|tini|dumb-init|uv|nsys|[\w.-]*entrypoint[\w.-]*)$`)
	scriptFlag = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
)

// command looks for a server in one command, through wrappers and shells.
func (s *script) command(words []string) {
	// maxPrefix is above the words of any real wrapper.
	const maxPrefix = 64
	wrapped := false
	for i, word := range words[:min(len(words), maxPrefix)] {
		environment := func() map[string]string {
			*s.budget -= len(s.variables)
			prefixed := script{variables: maps.Clone(s.variables)}
			prefixed.assign(words[:i])
			return prefixed.variables
		}
		switch rest := words[i:]; {
		case len(s.found) >= maxInvocations:
			return
		case assignment.MatchString(word):
		case IsLauncher(rest):
			s.found = append(s.found, invocation{rest, environment()})
			return
		case shells.MatchString(word):
			if at := slices.IndexFunc(rest, scriptFlag.MatchString); at > 0 && at+1 < len(rest) {
				s.nest(rest[at+1], rest[at+2:], environment())
			}
			return
		case wrappers.MatchString(word):
			wrapped = true
		case !wrapped:
			return
		}
	}
}
