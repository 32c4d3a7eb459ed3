package terraform

import (
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"
)

// expr is HCL source. An empty one is left out of whatever holds it.
type expr string

type attribute struct {
	name  string
	value expr
}

// text is the only way for a user's words to become an expr.
func text(value string) expr {
	if value == "" {
		return ""
	}
	return expr(hclwrite.TokensForValue(cty.StringVal(value)).Bytes())
}

func number[N int | uint | uint64](value N) expr {
	if value == 0 {
		return ""
	}
	return expr(fmt.Sprint(value))
}

func flag(set bool) expr {
	if set {
		return "true"
	}
	return ""
}

func body(attributes []attribute, separator string) string {
	var lines []string
	for _, a := range attributes {
		if a.value != "" {
			lines = append(lines, a.name+" = "+string(a.value))
		}
	}
	return strings.Join(lines, separator)
}

// object takes a line for each attribute, and inline one for all.
func object(attributes ...attribute) expr { return enclose("{\n", body(attributes, "\n"), "\n}") }
func inline(attributes ...attribute) expr { return enclose("{ ", body(attributes, ", "), " }") }

func enclose(open, content, end string) expr {
	if content == "" {
		return ""
	}
	return expr(open + content + end)
}

func list[T any](items []T, convert func(T) expr) expr {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = string(convert(item))
	}
	if oneLine := strings.Join(parts, ", "); len(oneLine) <= 100 {
		return enclose("[", oneLine, "]")
	}
	return enclose("[\n", strings.Join(parts, ",\n"), ",\n]")
}

func verbatim(source string) expr { return expr(source) }

// block is written as in block(`module "x"`, …).
func block(heading string, attributes ...attribute) string {
	return heading + " {\n" + body(attributes, "\n") + "\n}\n"
}

func format(blocks ...string) []byte { return hclwrite.Format([]byte(strings.Join(blocks, "\n"))) }
