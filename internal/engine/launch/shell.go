package launch

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// This file walks a script to the commands that start a server. It runs nothing and
// decides no condition: where two ways part, it keeps what is the same after both.

const (
	// maxScriptBytes bounds the text that is parsed and followed, and what variables expand to, all together.
	maxScriptBytes = 256 << 10
	// maxScriptDepth bounds shells, evals and function calls within each other.
	maxScriptDepth = 4
	// maxInvocations is above the branches of any real script.
	maxInvocations = 8
)

// invocation is a command that starts a server, with the variables that are known then.
type invocation struct {
	argv []string
	env  map[string]string
	// background is set if the script goes on beside it, and repeated if it is in a loop too.
	background, repeated bool
}

// script is the state of a shell at one point of its text.
type script struct {
	variables variables
	functions map[string]*syntax.Stmt
	// arguments are $0, $1 and so on; nil once they are not known.
	arguments          []string
	depth              int
	background, inLoop bool
	*walk
}

// walk is shared by a script and all its subshells.
type walk struct {
	isLauncher func(argv []string) bool
	// budget is what is left of maxScriptBytes.
	budget int
	found  []invocation
}

// invocations returns the servers that a container's command may start.
func invocations(argv []string, env map[string]string, isLauncher func([]string) bool) []invocation {
	s := &script{variables: variables{}, functions: map[string]*syntax.Stmt{}, walk: &walk{budget: maxScriptBytes, isLauncher: isLauncher}}
	for name, value := range env {
		s.variables[name] = scalar(value)
	}
	s.execute(argv)
	if s.budget < 0 {
		return nil // a command that is cut short would mislead
	}
	return s.found
}

// fork returns a subshell, whose changes stay its own.
func (s *script) fork() *script {
	const entriesPerByte = 8 // copying a map is cheaper than parsing text
	s.budget -= 1 + (len(s.variables)+len(s.functions))/entriesPerByte
	child := *s
	child.variables, child.functions = maps.Clone(s.variables), maps.Clone(s.functions)
	return &child
}

// either follows two ways of which one is taken. A nil way does nothing.
func (s *script) either(first, second func(*script)) {
	other := s.fork()
	first(s)
	if second != nil {
		second(other)
	}
	s.variables.keepCommon(other.variables)
	if !slices.Equal(s.arguments, other.arguments) {
		s.arguments = nil
	}
}

func (s *script) run(text string) {
	s.budget -= len(text)
	if s.depth >= maxScriptDepth || s.budget < 0 {
		return
	}
	s.depth++
	// As in a shell, the statements before a syntax error take effect.
	for statement, err := range syntax.NewParser().StmtsSeq(strings.NewReader(strings.ReplaceAll(text, Unknown, unknownInScript))) {
		if err != nil {
			break
		}
		s.statements(statement)
	}
	s.depth--
}

func (s *script) statements(list ...*syntax.Stmt) {
	for _, statement := range list {
		s.budget--
		switch {
		case statement == nil, s.budget < 0:
		case statement.Background:
			child := s.fork()
			child.background = true
			child.command(statement.Cmd)
		default:
			s.command(statement.Cmd)
		}
	}
}

func (s *script) command(command syntax.Command) {
	switch c := command.(type) {
	case *syntax.CallExpr:
		s.charge(c)
		s.call(c)
	case *syntax.DeclClause:
		s.charge(c)
		for _, assignment := range c.Args {
			s.assign(assignment)
		}
	case *syntax.Block:
		s.statements(c.Stmts...)
	case *syntax.Subshell:
		s.fork().statements(c.Stmts...)
	case *syntax.TimeClause:
		s.statements(c.Stmt)
	case *syntax.BinaryCmd:
		s.binary(c)
	case *syntax.IfClause:
		s.ifClause(c)
	case *syntax.CaseClause:
		for _, item := range c.Items {
			if s.budget < 0 {
				break
			}
			s.either(func(s *script) { s.statements(item.Stmts...) }, nil)
		}
	case *syntax.WhileClause:
		s.loop(slices.Concat(c.Cond, c.Do))
	case *syntax.ForClause:
		s.charge(c.Loop)
		s.forgetNamesIn(c.Loop)
		s.loop(c.Do)
	case *syntax.FuncDecl:
		if c.Name != nil {
			s.functions[c.Name.Value] = c.Body
		}
	case *syntax.ArithmCmd:
		s.charge(c)
		s.calculate(c.X)
	case *syntax.LetClause:
		s.charge(c)
		for _, expression := range c.Exprs {
			s.calculate(expression)
		}
	}
}

// charge spends a node's length each time that it is followed, since loops and functions repeat it.
func (s *script) charge(node syntax.Node) {
	s.budget -= max(0, int(node.End().Offset())-int(node.Pos().Offset()))
}

func (s *script) binary(c *syntax.BinaryCmd) {
	if c.Op == syntax.Pipe || c.Op == syntax.PipeAll {
		s.fork().statements(c.X)
		s.fork().statements(c.Y)
		return
	}
	s.statements(c.X)
	if c.Op == syntax.AndStmt && succeeds(c.X) {
		s.statements(c.Y)
	} else {
		s.either(func(s *script) { s.statements(c.Y) }, nil)
	}
}

// succeeds reports whether a statement is a step, such as cd, that scripts chain with && and expect
// to succeed. After any other, such as grep, the right side may or may not run.
func succeeds(statement *syntax.Stmt) bool {
	switch c := statement.Cmd.(type) {
	case *syntax.DeclClause:
		return !statement.Negated
	case *syntax.CallExpr:
		return !statement.Negated && (len(c.Args) == 0 || slices.Contains([]string{"cd", "echo", "mkdir", "set", "source", ".", "ulimit"}, c.Args[0].Lit()))
	case *syntax.BinaryCmd:
		return c.Op == syntax.AndStmt && succeeds(c.X) && succeeds(c.Y)
	default:
		return false
	}
}

func (s *script) ifClause(c *syntax.IfClause) {
	switch {
	case c == nil, s.budget < 0:
	case len(c.Cond) == 0: // else
		s.statements(c.Then...)
	default:
		s.statements(c.Cond...)
		s.either(func(s *script) { s.statements(c.Then...) }, func(s *script) { s.ifClause(c.Else) })
	}
}

// loop follows the body twice. The first turn forgets the variables that a turn changes, so
// that the second finds the servers with only what holds in every turn.
func (s *script) loop(body []*syntax.Stmt) {
	turn := func(s *script) { s.statements(body...) }
	before, outer := len(s.found), s.inLoop
	s.inLoop = true
	s.either(turn, nil)
	s.found = s.found[:before]
	s.either(turn, nil)
	s.inLoop = outer
}

func (s *script) call(c *syntax.CallExpr) {
	words := s.fields(c.Args...)
	if len(words) > 0 && s.builtin(words[0], words[1:]) {
		return
	}
	if len(words) > 0 {
		s = s.fork() // the assignments are for this command alone
	}
	for _, assignment := range c.Assigns {
		s.assign(assignment)
	}
	s.execute(words)
}

// builtin follows a command that changes the shell itself, and reports whether it was one.
func (s *script) builtin(name string, args []string) bool {
	switch name {
	case "eval":
		s.run(strings.Join(args, " "))
	case "source", ".":
		// The file may set any variable, unless it is a virtual environment's, which sets only paths.
		if len(args) == 0 || !strings.HasSuffix(args[0], "/bin/activate") {
			clear(s.variables)
		}
	case "read", "unset", "mapfile", "readarray", "getopts", "printf":
		for _, arg := range args {
			delete(s.variables, arg)
		}
	case "shift":
		s.arguments = nil
	case "set":
		if at := slices.Index(args, "--"); at >= 0 {
			s.arguments = slices.Concat([]string{Unknown}, args[at+1:])
		}
	default:
		body := s.functions[name]
		if body == nil || s.depth >= maxScriptDepth {
			return false
		}
		outer := s.arguments
		s.arguments, s.depth = slices.Concat([]string{Unknown}, args), s.depth+1
		// Whether it returns early, and which of its variables are local, is not followed.
		s.either(func(s *script) { s.statements(body) }, nil)
		s.arguments, s.depth = outer, s.depth-1
	}
	return true
}

var (
	assignmentWord = regexp.MustCompile(`(?s)^([A-Za-z_]\w*)=(.*)$`)
	shells         = regexp.MustCompile(`(^|/)(ba|da|a|z)?sh$`)
	// wrappers run the rest of their arguments, after options of their own.
	wrappers   = regexp.MustCompile(`(^|/)(exec|env|nohup|setsid|time|nice|stdbuf|numactl|taskset|tini|dumb-init|uv|nsys|[\w.-]*entrypoint[\w.-]*)$`)
	scriptFlag = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
)

// execute looks for a server in one command, through wrappers and shells. It may change s.
func (s *script) execute(words []string) {
	// maxPrefix is above the words of any real wrapper.
	const maxPrefix = 64
	wrapped := false
	for i, word := range words[:min(len(words), maxPrefix)] {
		rest, assigned := words[i:], assignmentWord.FindStringSubmatch(word)
		switch {
		case len(s.found) >= maxInvocations:
			return
		case assigned != nil:
			s.variables[assigned[1]] = scalar(assigned[2])
		case s.isLauncher(rest):
			s.found = append(s.found, invocation{rest, s.variables.scalars(), s.background, s.background && s.inLoop})
			return
		case shells.MatchString(word):
			if at := slices.IndexFunc(rest, scriptFlag.MatchString); at > 0 && at+1 < len(rest) {
				s.arguments = append([]string{}, rest[at+2:]...)
				s.run(rest[at+1])
			}
			return
		case wrappers.MatchString(word):
			wrapped = true
		case !wrapped:
			return
		}
	}
}

func (s *script) assign(a *syntax.Assign) {
	if a.Name == nil || a.Naked {
		return
	}
	name := a.Name.Value
	before := s.lookup(name)
	switch {
	case a.Index != nil:
		delete(s.variables, name)
	case a.Array != nil:
		var list []string
		if a.Append && before.Kind == expand.Indexed {
			list = slices.Clone(before.List)
		} else if a.Append {
			list = []string{before.Str}
		}
		for _, element := range a.Array.Elems {
			if element.Value != nil {
				list = append(list, s.fields(element.Value)...)
			}
		}
		s.variables[name] = array(list)
	case a.Append:
		s.variables[name] = scalar(before.String() + s.literal(a.Value))
	default:
		s.variables[name] = scalar(s.literal(a.Value))
	}
}
