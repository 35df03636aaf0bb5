package builtin

import (
	"regexp"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
)

// python is what any server in Python prints when it fails.
var python = &rule.Set{
	Format: unwrap.Format{
		// The fields of an OpenAI request, and the value that pydantic refused.
		Echoes: []string{"prompt:", "prompt=", `prompt"`, `content"`, `"text"`, "input_value="},
		// The repr of an exception.
		Relays: []string{`Error('`, `Error("`, `Error: ('`},
	},
	Rules: []rule.Rule{
		{Match: `Exception in thread `, Role: rule.Heading, Scope: rule.Fatal | rule.InThread},
		{Match: `exception calling callback for`, Role: rule.Heading, Scope: rule.Caught},
		{Match: `Exception ignored (?:in|on|while)`, Role: rule.Heading, Scope: rule.InCleanUp},
		{Match: `Traceback \(most recent call last\)`, Role: rule.Traceback},
		{Match: `During handling of the above exception|The above exception was the direct cause`, Role: rule.Chain},
		// Python's dump on a signal has no comma before "in".
		{Match: `File \W?(?P<file>[^\s"]+)\W?, line (?P<line>\d+)(?P<comma>,?) in (?P<function>[\w<>.:]+)`, Role: rule.Frame},

		// A signal's dump has as many forms as there are handlers: PyTorch's, abseil's, libstdc++'s, gdb's and Python's own.
		{Match: `(?:!+ )?Segfault encountered|(?:\*\*\* )?Check failure stack trace|terminate called after throwing`, Level: unwrap.Info, Native: true, Role: rule.Signal},
		{Match: `(?:\*\*\* )?SIG(?:SEGV|ABRT|BUS|ILL|FPE) received at|received signal SIG(?:SEGV|ABRT|BUS|ILL|FPE)`, Level: unwrap.Info, Native: true, Role: rule.Signal},
		{Match: `Fatal Python error: (?:Segmentation fault|Aborted|Bus error|Illegal instruction|Floating.point exception)`, Level: unwrap.Info, Native: true, Role: rule.Signal},
		{Match: `(?:(?P<current>Current thread|Stack)|Thread)[^(]*\(most recent call first\)`, Level: unwrap.Info, Native: true, Role: rule.Thread},
	},
	Sites: []rule.Site{
		{Name: regexp.MustCompile(`\.py|^` + unwrap.PythonLogger), Scope: rule.ByLogger},
		// No real logging call is among a file's first nine lines, so a site with such a number may stand for many.
		{Name: regexp.MustCompile(`\.py:\d\d+$`), Scope: rule.ByOneCall},
	},
	Regions: []rule.Region{
		{File: regexp.MustCompile(`/(?:starlette|fastapi|uvicorn)/`), Scope: rule.InRequest},
		{Function: rule.Functions(`_invoke_callbacks`), Scope: rule.Caught},
		{Function: rule.Functions(`__init__|__post_init__|<module>|_?init(?:ialize)?_\w+`), Scope: rule.InSetUp},
		{Function: rule.Functions(`shutdown|__del__`), Scope: rule.InTearDown},
		{Exception: regexp.MustCompile(`^(?:KeyboardInterrupt|SystemExit|GeneratorExit|asyncio\.exceptions\.CancelledError)\b`), Scope: rule.Interrupt},
		{Exception: regexp.MustCompile(`^[\w.]*pydantic`), Scope: rule.ReasonFollows},
	},
	// Any warning or error may begin a record, or be one that nobody has listed. journald gives
	// a line that has colours as a list of numbers, which hides its keywords.
	Hints: []string{
		"WARNING", " ERROR ", "ERROR 0", "ERROR 1", "ERROR: ", "CRITICAL", "Error: ", "Exception", "Value error, ", "Assertion ", "Fatal: ", "failed:",
		`"MESSAGE":[`, `"level":"error"`,
	},
	Packages: []string{"-packages/"},
}
