package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kingpin/v2"
)

// parseArguments is kingpin's Parse, but it also takes --switch=false, and its errors name the flag.
func parseArguments(app *kingpin.Application, args []string) (string, error) {
	args, err := plainSwitches(app.Model(), args)
	if err != nil {
		return "", err
	}
	command, err := app.Parse(args)
	if err == nil {
		return command, nil
	}
	if strings.HasPrefix(err.Error(), "unexpected ") {
		return "", fmt.Errorf("%w: it is no command and follows no flag; quote a value that has spaces, and repeat a flag for several", err)
	}
	// kingpin's error for a bad value does not name the flag, so each value is tried again.
	parsed, _ := app.ParseContext(args)
	if parsed == nil {
		return "", err
	}
	for _, element := range parsed.Elements {
		flag, isFlag := element.Clause.(*kingpin.FlagClause)
		if !isFlag || element.Value == nil {
			continue
		}
		switch refusal := flag.Model().Value.Set(*element.Value); {
		case refusal == nil:
		case strings.HasPrefix(refusal.Error(), "time: "):
			return "", fmt.Errorf("--%s: %q is not a duration such as 500ms, 5s, 2m or 1h", flag.Model().Name, *element.Value)
		default:
			return "", fmt.Errorf("--%s: %w", flag.Model().Name, refusal)
		}
	}
	return "", err
}

var switchWords = map[string]bool{"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false}

// plainSwitches turns --switch=false into --no-switch. A switch of kingpin's takes no value:
// it would be turned on, and "false" taken for the next argument, such as a file's name.
func plainSwitches(app *kingpin.ApplicationModel, args []string) (plain []string, err error) {
	flags := slices.Clone(app.Flags)
	for _, command := range app.Commands {
		flags = append(flags, command.Flags...)
	}
	for i := 0; i < len(args); i++ {
		flag, value, inline := strings.Cut(args[i], "=")
		name, negated := strings.CutPrefix(strings.TrimPrefix(flag, "--"), "no-")
		isSwitch := strings.HasPrefix(flag, "--") && slices.ContainsFunc(flags, func(f *kingpin.FlagModel) bool { return f.Name == name && f.IsBoolFlag() })
		if isSwitch && !inline && i+1 < len(args) && (strings.EqualFold(args[i+1], "true") || strings.EqualFold(args[i+1], "false")) {
			i, value, inline = i+1, args[i+1], true
		}
		if !isSwitch || !inline {
			plain = append(plain, args[i])
			continue
		}
		switch on, known := switchWords[strings.ToLower(value)]; {
		case !known:
			return nil, fmt.Errorf("--%s is a switch: give true or false, not %q", name, value)
		case on == negated:
			plain = append(plain, "--no-"+name)
		default:
			plain = append(plain, "--"+name)
		}
	}
	return plain, nil
}
