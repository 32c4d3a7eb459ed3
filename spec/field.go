package spec

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// field is a node together with the shape that it must have. Its readers report
// a mistake and return the default, so parsing goes on. The node is nil for an
// absent key.
type field struct {
	*node
	p     *parser
	shape *shape
}

func (f field) errorf(format string, args ...any) { f.p.errorf(f.node, format, args...) }

// check reports err, and returns whether there was none.
func (f field) check(err error) bool {
	if err != nil {
		f.errorf("%v", err)
	}
	return err == nil
}

// conflictf reports a mistake that depends on a workspace's other keys, which
// `defaults:` on its own therefore cannot make.
func (f field) conflictf(format string, args ...any) {
	if f.p.inDefaults {
		return
	}
	message := fmt.Sprintf(format, args...)
	if workspace := f.p.current; workspace != nil && f.node != workspace.key && !f.within(workspace.value) {
		message += fmt.Sprintf(" (in workspace %s)", clip(workspace.key.text))
	}
	f.errorf("%s", message)
}

// get returns the field for a key of an object.
func (f field) get(name string) field {
	member := f.shape.member(name)
	if member == nil {
		panic("spec: the table of keys lacks " + name)
	}
	return field{f.child(name), f.p, member}
}

// verbatim returns a scalar as it was written.
func (f field) verbatim() (string, bool) {
	switch {
	case !f.isSet():
		return "", false
	case f.kind != scalarNode:
		f.errorf("expected a single value, not %s", f.describe())
		return "", false
	case strings.Contains(f.text, "\x00"):
		f.errorf("the text holds a NUL character: remove it")
		return "", false
	}
	return f.text, true
}

// word returns a scalar without the space around it, and refuses an empty one.
func (f field) word() (string, bool) {
	text, ok := f.verbatim()
	if text = strings.TrimSpace(text); ok && text == "" {
		f.errorf("the value is empty: fill it in, or remove it")
		return "", false
	}
	return text, ok
}

// parsed reads a scalar with parse, and is the zero value if that fails.
func parsed[T any](f field, parse func(string) (T, error)) T {
	if text, ok := f.word(); ok {
		if result, err := parse(text); f.check(err) {
			return result
		}
	}
	var zero T
	return zero
}

// checked returns a scalar that passes check, or else "".
func (f field) checked(check func(string) error) string {
	return parsed(f, func(text string) (string, error) { return text, check(text) })
}

var trueWords, falseWords = []string{"true", "yes", "on"}, []string{"false", "no", "off"}

func parseBool(text string) (value, ok bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	value = slices.Contains(trueWords, text)
	return value, value || slices.Contains(falseWords, text)
}

func (f field) boolean(fallback bool) bool {
	if text, ok := f.word(); ok {
		if value, ok := parseBool(text); ok {
			return value
		}
		f.errorf("%q is not a boolean: %s", clip(text), suggest(text, []string{"true", "false"}))
	}
	return fallback
}

func (f field) integer(fallback int) int {
	if text, ok := f.word(); ok {
		if number, err := strconv.Atoi(text); err == nil && number >= f.shape.least && number <= f.shape.most {
			return number
		}
		f.errorf("%q is not a whole number from %d to %d", clip(text), f.shape.least, f.shape.most)
	}
	return fallback
}

func (f field) enum(fallback string) string {
	if text, ok := f.word(); ok {
		words := f.shape.as(enumShape).words
		if word := strings.ToLower(text); slices.Contains(words, word) {
			return word
		}
		f.errorf("unknown value %q: %s", clip(text), suggest(text, words))
	}
	return fallback
}

func (f field) absolutePath() string {
	return parsed(f, func(text string) (string, error) { return resolvePath(text, f.p.dir) })
}

func (f field) list() []field {
	list := f.shape.as(listShape)
	switch {
	case !f.isSet():
		return nil
	case f.kind == scalarNode && list.takesLoneItem():
		return []field{{f.node, f.p, list.item}}
	case f.kind != listNode:
		f.errorf("expected a list, not %s: start each item with `- `", f.describe())
		return nil
	case len(f.items) > list.most:
		f.errorf("the list has %d items, and the limit is %d", len(f.items), list.most)
		return nil
	}
	var items []field
	for _, item := range f.items {
		if item.null {
			f.p.errorf(item, "the item is empty: fill it in, or remove it")
			continue
		}
		items = append(items, field{item, f.p, list.item})
	}
	return items
}

// dict returns the entries of a map whose keys the user chooses.
func (f field) dict() []pair {
	if !f.isSet() {
		return nil
	}
	if f.kind != mapNode {
		f.errorf("expected a map, not %s: write a `NAME: …` line for each entry", f.describe())
	}
	return f.pairs
}

type unknownKey struct {
	key    *node
	object *shape
}

// object checks a map's keys, and returns whether there is a map to read.
func (f field) object() bool {
	object := f.shape.as(objectShape)
	if !f.isSet() {
		return false
	}
	if f.kind != mapNode {
		f.errorf("expected a map, not %s: its keys are %s", f.describe(), keyList(object))
		return false
	}
	// A key that was only misspelled is not also reported as missing.
	meant := map[string]bool{}
	for _, entry := range f.pairs {
		if name := entry.key.text; object.member(name) == nil && !f.p.full() {
			slip := unknownKey{entry.key, object}
			if _, reported := f.p.slips[slip]; !reported {
				f.p.slips[slip] = nearest(name, object.keyNames())
				f.p.errorf(entry.key, "unknown key: %s", adviseOnKey(name, object))
			}
			meant[f.p.slips[slip]] = true
		}
	}
	given := 0
	for _, k := range object.keys {
		if f.child(k.name).isSet() {
			given++
		} else if k.fallback == required && !meant[k.name] && (!f.p.unfinished || k.name != "workspaces") {
			f.conflictf("%s is missing", k.name)
		}
	}
	if object.exclusive && (given > 1 || given == 0 && len(meant) == 0) {
		f.errorf("give exactly one of %s", either(object.keyNames()))
	}
	return true
}

func keyList(object *shape) string {
	if len(object.keys) > 10 {
		return strings.Join(object.keyNames()[:2], ", ") + " and the others that `virtspace schema` lists"
	}
	return strings.Join(object.keyNames(), ", ")
}

func adviseOnKey(name string, object *shape) string {
	switch {
	case strings.Contains(name, noBreakSpace):
		return "it holds a no-break space; replace that with a plain one"
	case object == defaultsKeys && slices.Contains(ownKeys, name):
		return name + " cannot be a default; set it in each workspace"
	case object == outsideProbeKeys && name == "command":
		return "an installed machine has no agent to run a command; use tcp or http"
	}
	names := object.keyNames()
	if near := nearest(name, names); near != "" {
		return suggest(name, names)
	}
	for _, k := range object.keys {
		if k.shape.kind == objectShape && k.shape != defaultsKeys && k.shape.member(name) != nil {
			return fmt.Sprintf("it belongs under `%s:`", k.name)
		}
	}
	if object != workspaceKeys && workspaceKeys.member(name) != nil {
		return "it belongs directly under a workspace"
	}
	return "the keys here are " + keyList(object)
}
