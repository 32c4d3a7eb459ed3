package terraform

import (
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

func checkText(t *testing.T, value string) {
	t.Helper()
	source := format(body([]attribute{{"a", text(value)}}, "") + "\n")
	file, problems := hclsyntax.ParseConfig(source, "test.tf", hcl.InitialPos)
	if problems.HasErrors() {
		t.Fatalf("%q became %s: %v", value, source, problems)
	}
	got, problems := file.Body.(*hclsyntax.Body).Attributes["a"].Expr.Value(nil)
	if problems.HasErrors() || !got.RawEquals(cty.StringVal(value)) {
		t.Fatalf("%q became %s, which is %#v %v", value, source, got, problems)
	}
}

func TestTextStaysText(t *testing.T) {
	var extend func(value string)
	extend = func(value string) {
		for _, next := range strings.Split("$%{}\"\\\n~a", "") {
			if checkText(t, value+next); len(value) < 3 {
				extend(value + next)
			}
		}
	}
	extend("")
	for _, value := range []string{`${file("/a")}`, "%{ if true }a%{ endif }", "$$$${a}", "$%$%{a}", "<<EOT\r\n\x00\t é 😀"} {
		checkText(t, value)
	}
}
