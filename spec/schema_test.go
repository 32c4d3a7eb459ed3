package spec

import (
	"bytes"
	"encoding/json"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

var compiledSchema = sync.OnceValues(func() (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(Schema()))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("virtspace.schema.json", document); err != nil {
		return nil, err
	}
	return compiler.Compile("virtspace.schema.json")
})

// validateAgainstSchema reads text as an editor would, without our parser.
func validateAgainstSchema(t *testing.T, text string) error {
	t.Helper()
	compiled, err := compiledSchema()
	if err != nil {
		t.Fatal(err)
	}
	var document any
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	asJSON, err := json.Marshal(document)
	if err != nil {
		t.Fatal(err)
	}
	if document, err = jsonschema.UnmarshalJSON(bytes.NewReader(asJSON)); err != nil {
		t.Fatal(err)
	}
	return compiled.Validate(document)
}

func TestSchemaRefuses(t *testing.T) {
	for _, text := range []string{
		"name: lab", "workspaces: {Web: {}}", "workspace: {}", "defaults: {count: 2}\n" + one(""),
		one("cpu: 2"), one("cpus: 0"), one("cpus: many"), one("memory: 2 gigs"), one("accel: fast"), one("tpm: maybe"),
		one("disks: [{name: d}]"), one("hosts: [[a, b]]"), one("agent: {env: {A-B: c}}"), one("graphics: rdp"),
	} {
		if validateAgainstSchema(t, text) == nil {
			t.Errorf("the schema accepts %s", text)
		}
		if _, err := Parse([]byte(text), inline); err == nil {
			t.Errorf("the parser accepts %s", text)
		}
	}
}

// A key in the table that no code reads would take any value.
func TestEveryKeyIsRead(t *testing.T) {
	var visit func(s *shape, path, wrapper string)
	visit = func(s *shape, path, wrapper string) {
		for _, option := range s.choices {
			visit(option, path, wrapper)
		}
		switch s.kind {
		case listShape:
			visit(s.item, path+"[0]", strings.Replace(wrapper, "@", "[@]", 1))
		case dictShape:
			visit(s.item, path+".a", strings.Replace(wrapper, "@", "{a: @}", 1))
		}
		for _, k := range s.keys {
			field, inner := strings.TrimPrefix(path+"."+k.name, "."), strings.Replace(wrapper, "@", "{"+k.name+": @}", 1)
			_, err := Parse([]byte(strings.Replace(inner, "@", "[[[]]]", 1)), inline)
			if err == nil || !strings.Contains(err.Error(), ": "+field+": ") && !strings.Contains(err.Error(), ": "+field+"[0]: ") {
				t.Errorf("%s takes a list of lists: %v", field, err)
			}
			visit(k.shape, field, inner)
		}
	}
	visit(manifestKeys, "", "@")
}
