package launch

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// This file expands a script's words as far as its pod's spec tells.

// Unknown stands in a text for a part that only running it would tell. No argument can hold it.
const Unknown = "\x00"

// unknownInScript takes the place of Unknown inside the shell's library, which drops NUL. It is a noncharacter of Unicode.
const unknownInScript = "\uFDD0"

// variables are those that are known, at least in part. The image may set any other.
type variables map[string]expand.Variable

func scalar(value string) expand.Variable {
	return expand.Variable{Set: true, Kind: expand.String, Str: value}
}

func array(list []string) expand.Variable {
	return expand.Variable{Set: true, Kind: expand.Indexed, List: list}
}

func (v variables) scalars() map[string]string {
	scalars := map[string]string{}
	for name, value := range v {
		if value.Kind == expand.String {
			scalars[name] = value.Str
		}
	}
	return scalars
}

// keepCommon keeps of each variable the words that both begin with, since scripts add flags to one under conditions.
func (v variables) keepCommon(other variables) {
	maps.DeleteFunc(v, func(name string, ours expand.Variable) bool { return other[name].Kind != ours.Kind })
	for name, ours := range v {
		switch theirs := other[name]; {
		case ours.Str != theirs.Str:
			v[name] = scalar(strings.Join(commonStart(strings.Split(ours.Str, " "), strings.Split(theirs.Str, " ")), " "))
		case !slices.Equal(ours.List, theirs.List):
			v[name] = array(commonStart(ours.List, theirs.List))
		}
	}
}

func commonStart(a, b []string) []string {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return append(slices.Clone(a[:n]), Unknown)
}

func (s *script) lookup(name string) expand.Variable {
	value, known := s.variables[name]
	n, err := strconv.Atoi(name)
	switch isArgument := err == nil && n >= 0; {
	case known:
	case name == "IFS":
	case s.arguments != nil && (name == "@" || name == "*"):
		value = array(s.arguments[min(1, len(s.arguments)):])
	case s.arguments != nil && isArgument && n < len(s.arguments):
		value = scalar(s.arguments[n])
	case s.arguments != nil && isArgument && n > 0: // it is not set
	default:
		value = scalar(Unknown)
	}
	s.budget -= len(value.Str) + 1
	for _, element := range value.List {
		s.budget -= len(element) + 1
	}
	return value
}

// expansion is a script's variables as the library sees them, for one expansion.
type expansion struct {
	*script
	// unsure is set once something unknown has been read, and assigned are the names that were set.
	unsure   bool
	assigned []string
}

func (e *expansion) Get(name string) expand.Variable {
	value := e.lookup(name)
	if e.budget < 0 {
		value = scalar(Unknown)
	}
	hide := func(text string) string {
		e.unsure = e.unsure || strings.Contains(text, Unknown)
		return strings.ReplaceAll(text, Unknown, unknownInScript)
	}
	value.Str, value.List = hide(value.Str), slices.Clone(value.List)
	for i, element := range value.List {
		value.List[i] = hide(element)
	}
	return value
}

func (e *expansion) Each(func(string, expand.Variable) bool) { e.unsure = true }

func (e *expansion) Set(name string, value expand.Variable) error {
	e.variables[name], e.assigned = scalar(revealed(value.String())), append(e.assigned, name)
	return nil
}

func revealed(text string) string { return strings.ReplaceAll(text, unknownInScript, Unknown) }

// evaluate runs an operation of the library, and reports whether all that it read was known. If not, the variables
// that it set are forgotten. The library is given no way to run a command or to read a folder.
func (s *script) evaluate(node syntax.Node, operation func(*expand.Config) error) bool {
	e := &expansion{script: s}
	cheap := true
	syntax.Walk(node, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.Lit:
			e.unsure = e.unsure || strings.Contains(n.Value, unknownInScript)
		case *syntax.ParamExp:
			cheap = cheap && isCheap(n)
		}
		return cheap
	})
	if !cheap {
		return false
	}
	err := operation(&expand.Config{Env: e})
	if err == nil && !e.unsure {
		return true
	}
	for _, name := range e.assigned {
		delete(s.variables, name)
	}
	return false
}

// isCheap is false for a replacement and for a long pattern, whose cost is the product of two lengths.
func isCheap(p *syntax.ParamExp) bool {
	const maxPattern = 32
	if p.Exp == nil || p.Exp.Word == nil {
		return p.Repl == nil
	}
	pattern := p.Exp.Word.Lit()
	takesPattern := strings.ContainsAny(p.Exp.Op.String(), "#%^,")
	return !takesPattern || pattern != "" && len(pattern) <= maxPattern
}

// calculate returns the value of an arithmetic expression as a word.
func (s *script) calculate(expression syntax.ArithmExpr) string {
	if expression == nil {
		return "0"
	}
	var n int
	sure := s.evaluate(expression, func(config *expand.Config) (err error) {
		n, err = expand.Arithm(config, expression)
		return err
	})
	if !sure {
		s.forgetNamesIn(expression)
		return unknownInScript
	}
	return strconv.Itoa(n)
}

// forgetNamesIn forgets the variables that a loop's head or an expression that could not be followed may set.
func (s *script) forgetNamesIn(node syntax.Node) {
	forget := func(target syntax.ArithmExpr) {
		if word, isWord := target.(*syntax.Word); isWord {
			delete(s.variables, word.Lit())
		}
	}
	syntax.Walk(node, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.WordIter:
			delete(s.variables, n.Name.Value)
		case *syntax.UnaryArithm:
			if n.Op == syntax.Inc || n.Op == syntax.Dec {
				forget(n.X)
			}
		case *syntax.BinaryArithm:
			if op := n.Op.String(); strings.HasSuffix(op, "=") && !slices.Contains([]string{"==", "!=", "<=", ">="}, op) {
				forget(n.X)
			}
		}
		return true
	})
}

// resolved replaces the parts of a word that cannot be told with an unknown, and sums with their values.
func (s *script) resolved(parts []syntax.WordPart) []syntax.WordPart {
	parts = slices.Clone(parts)
	for i, part := range parts {
		switch p := part.(type) {
		case *syntax.Lit, *syntax.SglQuoted:
		case *syntax.DblQuoted:
			parts[i] = &syntax.DblQuoted{Parts: s.resolved(p.Parts)}
		case *syntax.ArithmExp:
			parts[i] = &syntax.Lit{Value: s.calculate(p.X)}
		case *syntax.ParamExp:
			if !s.canExpand(p) {
				parts[i] = &syntax.Lit{Value: unknownInScript}
			}
		default:
			parts[i] = &syntax.Lit{Value: unknownInScript}
		}
	}
	return parts
}

// canExpand is true for a plain variable, whose known parts stay, and for an operation on known values.
func (s *script) canExpand(p *syntax.ParamExp) bool {
	index, isWord := p.Index.(*syntax.Word)
	whole := p.Index == nil || isWord && (index.Lit() == "@" || index.Lit() == "*")
	if whole && p.Exp == nil && p.Repl == nil && p.Slice == nil && !p.Length && !p.Excl {
		return true
	}
	return s.evaluate(p, func(config *expand.Config) error {
		_, err := expand.Literal(config, &syntax.Word{Parts: []syntax.WordPart{p}})
		return err
	})
}

func (s *script) literal(word *syntax.Word) string {
	if word == nil {
		return ""
	}
	text, err := expand.Literal(&expand.Config{Env: &expansion{script: s}}, &syntax.Word{Parts: s.resolved(word.Parts)})
	if err != nil {
		return Unknown
	}
	return revealed(text)
}

func (s *script) fields(words ...*syntax.Word) (fields []string) {
	for _, word := range words {
		for field, err := range expand.FieldsSeq(&expand.Config{Env: &expansion{script: s}}, &syntax.Word{Parts: s.resolved(word.Parts)}) {
			s.budget -= len(field) + 1
			if err != nil || s.budget < 0 {
				fields = append(fields, Unknown)
				break
			}
			fields = append(fields, revealed(field))
		}
	}
	return fields
}
