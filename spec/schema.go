package spec

import (
	"encoding/json"
	"slices"
	"strings"
)

// schema is the part of JSON Schema draft 7 that the manifest needs.
type schema struct {
	Draft                string             `json:"$schema,omitempty"`
	Title                string             `json:"title,omitempty"`
	Description          string             `json:"description,omitempty"`
	Ref                  string             `json:"$ref,omitempty"`
	Type                 []string           `json:"type,omitempty"`
	Enum                 []string           `json:"enum,omitempty"`
	Pattern              string             `json:"pattern,omitempty"`
	Minimum              *int               `json:"minimum,omitempty"`
	Maximum              int                `json:"maximum,omitempty"`
	Items                *schema            `json:"items,omitempty"`
	MinItems             int                `json:"minItems,omitempty"`
	MaxItems             int                `json:"maxItems,omitempty"`
	Required             []string           `json:"required,omitempty"`
	Properties           map[string]*schema `json:"properties,omitempty"`
	PatternProperties    map[string]*schema `json:"patternProperties,omitempty"`
	AdditionalProperties *bool              `json:"additionalProperties,omitempty"`
	AnyOf                []*schema          `json:"anyOf,omitempty"`
	Definitions          map[string]*schema `json:"definitions,omitempty"`
}

// Schema returns the manifest's JSON Schema, for editors. It covers keys, types
// and ranges; only [Parse] checks how values fit together.
func Schema() []byte {
	definitions := schemaDefinitions{}
	root := definitions.object(manifestKeys)
	root.Draft, root.Title = "http://json-schema.org/draft-07/schema#", "virtspace.yaml"
	root.Type, root.Definitions = []string{"object"}, definitions
	root.PatternProperties = map[string]*schema{"^x-": {Description: "Ignored; a place for anchors."}}
	// Strings, numbers and booleans always marshal.
	text, _ := json.MarshalIndent(root, "", "  ")
	return append(text, '\n')
}

type schemaDefinitions map[string]*schema

// of allows null throughout, which is how a workspace drops a default.
func (d schemaDefinitions) of(s *shape) *schema {
	switch s.kind {
	case textShape:
		return &schema{Type: []string{"string", "number", "boolean", "null"}, Pattern: s.pattern}
	case boolShape:
		return &schema{Type: []string{"boolean", "string", "null"}, Pattern: anyCase(slices.Concat(trueWords, falseWords))}
	case intShape:
		return &schema{Type: []string{"integer", "string", "null"}, Pattern: `^[0-9]+$`, Minimum: &s.least, Maximum: s.most}
	case enumShape:
		// Editors complete from the first.
		return &schema{AnyOf: []*schema{{Enum: s.words}, {Type: []string{"string", "null"}, Pattern: anyCase(s.words)}}}
	case listShape:
		list := &schema{Type: []string{"array", "null"}, Items: d.of(s.item), MinItems: s.least, MaxItems: s.most}
		if s.takesLoneItem() {
			return &schema{AnyOf: []*schema{list, list.Items}}
		}
		return list
	case dictShape:
		return &schema{Type: []string{"object", "null"}, PatternProperties: map[string]*schema{s.pattern: d.of(s.item)}, AdditionalProperties: new(false)}
	case objectShape:
		if d[s.name] == nil {
			d[s.name] = d.object(s)
		}
		// Draft 7 ignores a description that stands right beside $ref.
		return &schema{AnyOf: []*schema{{Ref: "#/definitions/" + s.name}}}
	}
	either := &schema{}
	for _, option := range s.choices {
		if form := d.of(option); form.AnyOf != nil {
			either.AnyOf = append(either.AnyOf, form.AnyOf...)
		} else {
			either.AnyOf = append(either.AnyOf, form)
		}
	}
	return either
}

func (d schemaDefinitions) object(s *shape) *schema {
	object := &schema{Type: []string{"object", "null"}, Properties: map[string]*schema{}, AdditionalProperties: new(false)}
	for _, k := range s.keys {
		property := d.of(k.shape)
		property.Description = k.doc
		switch {
		case k.fallback == required && s != volumeKeys: // half a volume may come from defaults
			object.Required = append(object.Required, k.name)
		case k.fallback != required && k.fallback != "":
			property.Description += " Default: " + k.fallback + "."
		}
		object.Properties[k.name] = property
	}
	return object
}

// anyCase matches the words in any letter case; JSON Schema has no flag for it.
func anyCase(words []string) string {
	var pattern strings.Builder
	for _, r := range strings.Join(words, "|") {
		if r >= 'a' && r <= 'z' {
			pattern.WriteString("[" + string(r) + strings.ToUpper(string(r)) + "]")
		} else {
			pattern.WriteRune(r)
		}
	}
	return "^(" + pattern.String() + ")$"
}
