package spec

type shapeKind int

const (
	textShape shapeKind = iota
	boolShape
	intShape
	enumShape
	listShape
	// A dictShape has keys that the user chooses; an objectShape, fixed ones.
	dictShape
	objectShape
	choiceShape
)

// shape is the form that a value must have. The shapes in keys.go drive the
// parser, the JSON Schema and the reference page.
type shape struct {
	kind shapeKind
	// name is what the reference and the schema call a text or an object.
	name string
	// pattern is for the schema: of a text, or of a dict's keys.
	pattern string
	// least and most bound a number or a list's length; a most of 0 is no bound.
	least, most int
	words       []string
	item        *shape
	keys        []key
	// exclusive marks an object that takes exactly one of its keys.
	exclusive bool
	choices   []*shape
}

type key struct {
	name  string
	shape *shape
	// fallback describes the default, or is `required`.
	fallback string
	doc      string
}

const required = "required"

func textOf(name, pattern string) *shape {
	return &shape{kind: textShape, name: name, pattern: pattern}
}
func between(least, most int) *shape { return &shape{kind: intShape, least: least, most: most} }
func enum(words ...string) *shape    { return &shape{kind: enumShape, words: words} }
func listOf(item *shape, most int) *shape {
	return &shape{kind: listShape, item: item, most: most}
}
func dictOf(pattern string, item *shape) *shape {
	return &shape{kind: dictShape, pattern: pattern, item: item}
}
func objectOf(name string, keys []key) *shape {
	return &shape{kind: objectShape, name: name, keys: keys}
}
func oneKeyOf(name string, keys []key) *shape {
	return &shape{kind: objectShape, name: name, keys: keys, exclusive: true}
}
func choice(choices ...*shape) *shape { return &shape{kind: choiceShape, choices: choices} }

// as returns the shape, or the one of its choices, that has the given kind.
func (s *shape) as(kind shapeKind) *shape {
	if s.kind == kind {
		return s
	}
	for _, option := range s.choices {
		if option.kind == kind {
			return option
		}
	}
	return nil
}

// member returns the shape of a key's value, and nil for an unknown key.
func (s *shape) member(name string) *shape {
	if dict := s.as(dictShape); dict != nil {
		return dict.item
	}
	if object := s.as(objectShape); object != nil {
		for _, k := range object.keys {
			if k.name == name {
				return k.shape
			}
		}
	}
	return nil
}

func (s *shape) keyNames() []string {
	names := make([]string, len(s.keys))
	for i, k := range s.keys {
		names[i] = k.name
	}
	return names
}

// takesLoneItem reports whether a list's only item may stand without brackets.
func (s *shape) takesLoneItem() bool {
	return (s.item.kind == textShape || s.item.kind == enumShape) && s.least == 0
}
