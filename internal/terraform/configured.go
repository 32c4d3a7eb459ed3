package terraform

import (
	"cmp"
	"os"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// Configured is what the committed files of an export say. In a fresh clone they are all there is,
// and after a pull they are newer than its Memory.
type Configured struct {
	// URI is empty for one with a password.
	Project, URI string
	// Machines are by their key in the state.
	Machines map[string]ConfiguredMachine
}

// ConfiguredMachine has the values that an apply cannot change without a loss.
type ConfiguredMachine struct {
	Name, VolumePrefix, Base, DomainType string
	// Disks are the names of its data disks, in the guest's order.
	Disks []string
	// Entry is that of the module call that holds it.
	Entry string
}

// Configured is zero in a folder without an export. It passes over what the user has rewritten, since Write refuses to replace that.
func (f *Folder) Configured() Configured {
	configured := Configured{Machines: map[string]ConfiguredMachine{}}
	for _, variable := range f.blocks("variables.tf", "variable") {
		if strings.Join(variable.Labels, ".") == "uri" {
			configured.URI = argumentsOf(variable).text("default")
		}
	}
	for _, module := range f.blocks("main.tf", "module") {
		entry, holdsMachines := strings.CutPrefix(strings.Join(module.Labels, "."), label(""))
		if !holdsMachines {
			continue
		}
		call := argumentsOf(module)
		hardware := fieldsOf(call["hardware"])
		shared := ConfiguredMachine{Entry: entry, DomainType: hardware.text("type"), Base: fieldsOf(call["image"]).text("path") + call.text("blank_path")}
		if disks, isList := hardware["disks"].(*hclsyntax.TupleConsExpr); isList {
			for _, disk := range disks.Exprs {
				shared.Disks = append(shared.Disks, fieldsOf(disk).text("name"))
			}
		}
		for key, values := range fieldsOf(call["machines"]) {
			shared.Name, shared.VolumePrefix = cmp.Or(fieldsOf(values).text("name"), key), fieldsOf(values).text("volume_prefix")
			configured.Project, configured.Machines[key] = call.text("project"), shared
		}
	}
	return configured
}

func (f *Folder) blocks(name, kind string) (blocks []*hclsyntax.Block) {
	content, _ := os.ReadFile(f.path(name)) // there may be none
	file, _ := hclsyntax.ParseConfig(plainText(content), name, hcl.InitialPos)
	if body, parsed := file.Body.(*hclsyntax.Body); parsed {
		for _, block := range body.Blocks {
			if block.Type == kind {
				blocks = append(blocks, block)
			}
		}
	}
	return blocks
}

// fields are the arguments of a block, or the attributes of an object.
type fields map[string]hclsyntax.Expression

func argumentsOf(block *hclsyntax.Block) fields {
	all := fields{}
	for name, argument := range block.Body.Attributes {
		all[name] = argument.Expr
	}
	return all
}

func fieldsOf(expression hclsyntax.Expression) fields {
	all := fields{}
	if object, isObject := expression.(*hclsyntax.ObjectConsExpr); isObject {
		for _, item := range object.Items {
			all[literal(item.KeyExpr)] = item.ValueExpr
		}
	}
	return all
}

func (f fields) text(name string) string { return literal(f[name]) }

// literal is empty for anything but plain text.
func literal(expression hclsyntax.Expression) string {
	if expression == nil {
		return ""
	}
	value, problems := expression.Value(nil)
	if problems.HasErrors() || !value.IsKnown() || value.IsNull() || value.Type() != cty.String {
		return ""
	}
	return value.AsString()
}
