// Package yamlsize refuses YAML that is short to write and, through its aliases, huge to decode.
package yamlsize

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// The limits are far above any file that a person writes.
const maxValues, maxBytes, maxDepth = 20_000, 1 << 20, 64

// Check walks a document as decoding would, and stops at the first limit that it passes.
func Check(document *yaml.Node) error {
	var values, bytes int
	var walk func(node *yaml.Node, depth int) error
	walk = func(node *yaml.Node, depth int) error {
		values, bytes = values+1, bytes+len(node.Value)
		switch {
		case values > maxValues, bytes > maxBytes:
			return fmt.Errorf("with its aliases written out, it has more than %d values or %d MiB", maxValues, maxBytes>>20)
		case depth > maxDepth:
			return fmt.Errorf("line %d: it is nested more than %d deep, or an alias holds itself", node.Line, maxDepth)
		case node.Alias != nil:
			return walk(node.Alias, depth)
		}
		for _, child := range node.Content {
			if err := walk(child, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	return walk(document, 0)
}
