package spec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

// emptyDocuments says whether a stray `---` starts a second document. To
// cloud-init it does, and the whole file is then ignored.
type emptyDocuments bool

const (
	skipEmpty  emptyDocuments = false
	countEmpty emptyDocuments = true
)

// parseYAML reads one document of clean text. The root is nil when the text
// cannot be read at all; after a lesser mistake there is both a root and errors.
func parseYAML(text []byte, empty emptyDocuments) (*node, Errors) {
	if errs := checkUTF8(text); errs != nil {
		return nil, errs
	}
	documents, err := decodeDocuments(text, empty)
	if err != nil {
		return nil, Errors{syntaxError(text, empty, err)}
	}
	if len(documents) == 0 {
		return &node{null: true, line: 1}, nil
	}
	b := treeBuilder{anchors: map[*yaml.Node]*node{}}
	if bytes.Contains(text, []byte("! ")) {
		for line := range bytes.Lines(text) {
			b.lines = append(b.lines, bytes.Runes(line))
		}
	}
	root := b.build(documents[0].Content[0], nil, "", 0)
	if b.gaveUp {
		return nil, b.errs[len(b.errs)-1:]
	}
	if len(documents) > 1 {
		b.errs = append(b.errs, Error{Line: documents[1].Line, Column: 1, Message: "a second YAML document starts here: remove the `---`, or use two files"})
	}
	return root, b.errs
}

// decodeDocuments returns the first two documents.
func decodeDocuments(text []byte, empty emptyDocuments) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); len(documents) < 2; {
		document := new(yaml.Node)
		if err := decoder.Decode(document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if len(document.Content) > 0 && (empty == countEmpty || document.Content[0].ShortTag() != "!!null") {
			documents = append(documents, document)
		}
	}
	return documents, nil
}

// noBreakSpace comes with text pasted from a web page, and is no space to YAML.
const noBreakSpace = "\u00a0"

var (
	libraryPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	tabIndent     = regexp.MustCompile(`^ *\t`)
)

// syntaxError finds the line at fault. The library names the line where the
// enclosing block starts, or none, so this looks for the fewest lines that fail
// in the same way.
func syntaxError(text []byte, empty emptyDocuments, err error) Error {
	cause := libraryPrefix.ReplaceAllString(err.Error(), "")
	if strings.Contains(cause, "exceeded max depth") {
		return Error{Message: errTooDeep.Error()}
	}
	ends := []int{0}
	for line := range bytes.Lines(text) {
		ends = append(ends, ends[len(ends)-1]+len(line))
	}
	line := max(1, sort.Search(len(ends)-1, func(lines int) bool {
		_, shorter := decodeDocuments(text[:ends[lines]], empty)
		return shorter != nil && shorter.Error() == err.Error()
	}))
	hint := "check the indentation, and quote text that holds `: ` or starts with a symbol"
	switch {
	case bytes.HasPrefix(text[ends[line-1]:], []byte("```")):
		hint = "remove the ``` lines"
	case bytes.Contains(text[ends[max(line-2, 0)]:ends[line]], []byte(noBreakSpace)):
		hint = "replace the no-break spaces on this line or the one above with plain ones"
	case tabIndent.Match(text[ends[line-1]:]):
		hint = "indent with spaces, not tabs"
	case strings.Contains(cause, "unknown anchor"):
		// The name is left out: it may be a password that starts with a star.
		cause, hint = "unknown anchor", "define it above with `&`, or quote text that starts with `*`"
	case strings.Contains(cause, "expected ','"), strings.Contains(cause, "end of stream"):
		hint = "close the bracket or quote, and quote text that holds `,`, `?` or brackets"
	case strings.Contains(cause, "escape"):
		hint = "put text with backslashes in single quotes"
	case strings.Contains(cause, "control characters"):
		hint = "remove them"
	}
	return Error{Line: line, Message: fmt.Sprintf("invalid YAML (%s): %s", clip(cause), hint)}
}

var errTooDeep = fmt.Errorf("values are nested deeper than the limit of %d levels", maxDepth)

// treeBuilder turns the library's nodes into ours, within the limits.
type treeBuilder struct {
	// anchors holds only finished nodes, so an alias to any other is a loop.
	anchors map[*yaml.Node]*node
	lines   [][]rune
	total   weight
	errs    Errors
	gaveUp  bool
}

func (b *treeBuilder) errorf(n *node, format string, args ...any) {
	if len(b.errs) <= maxErrors && !b.gaveUp {
		b.errs = append(b.errs, Error{Line: n.line, Column: n.column, Field: n.path(), Message: fmt.Sprintf(format, args...)})
	}
}

func (b *treeBuilder) giveUp(n *node, err error) {
	if !b.gaveUp {
		b.errs = append(b.errs, Error{Line: n.line, Column: n.column, Message: err.Error()})
		b.gaveUp = true
	}
}

func (b *treeBuilder) build(source *yaml.Node, parent *node, label string, depth int) *node {
	n := &node{parent: parent, label: label, line: source.Line, column: source.Column}
	if source.Kind == yaml.AliasNode {
		return b.alias(n, b.anchors[source.Alias], depth)
	}
	before := b.total
	if err := b.total.add(weight{1, Size(len(source.Value))}); err != nil {
		b.giveUp(n, err)
	} else if depth > maxDepth {
		b.giveUp(n, errTooDeep)
	}
	if b.gaveUp {
		return n
	}
	if b.hasOwnTag(source) {
		b.errorf(n, "YAML takes a leading `!` for a tag, and drops it: put the text in quotes")
	}
	switch source.Kind {
	case yaml.SequenceNode:
		n.kind = listNode
		for i, item := range source.Content {
			n.items = append(n.items, b.build(item, n, fmt.Sprintf("[%d]", i), depth+1))
			n.height = max(n.height, n.items[i].height+1)
		}
	case yaml.MappingNode:
		n.kind = mapNode
		b.buildMap(source, n, depth)
	default:
		n.text, n.null, n.literal = source.Value, source.ShortTag() == "!!null", source.Style&yaml.LiteralStyle != 0
	}
	n.weight = weight{b.total.values - before.values, b.total.text - before.text}
	if source.Anchor != "" {
		b.anchors[source] = n
	}
	return n
}

func (b *treeBuilder) alias(n, target *node, depth int) *node {
	if target == nil {
		b.giveUp(n, errors.New("this alias is inside the value that it stands for"))
		return n
	}
	if err := b.total.add(target.weight); err != nil {
		b.giveUp(n, err)
	} else if depth+target.height > maxDepth {
		b.giveUp(n, errTooDeep)
	}
	return target
}

// hasOwnTag finds `!name`, and the lone `!` of a negated shell command, which
// shows only in the source.
func (b *treeBuilder) hasOwnTag(source *yaml.Node) bool {
	if source.Style&yaml.TaggedStyle != 0 {
		return !strings.HasPrefix(source.Tag, "!!")
	}
	row, column := source.Line-1, source.Column-1
	return source.Kind == yaml.ScalarNode && row >= 0 && row < len(b.lines) &&
		column >= 0 && column < len(b.lines[row]) && b.lines[row][column] == '!'
}

func (b *treeBuilder) buildMap(source *yaml.Node, n *node, depth int) {
	seen := map[string]*node{}
	var all []pair
	for entry := range slices.Chunk(source.Content, 2) {
		name := entry[0].Value
		if entry[0].Kind == yaml.AliasNode {
			name = entry[0].Alias.Value
		}
		key := b.build(entry[0], n, name, depth+1)
		value := b.build(entry[1], n, name, depth+1)
		if b.gaveUp {
			return
		}
		n.height = max(n.height, value.height+1)
		if entry[1].Kind != yaml.AliasNode && (value.kind != scalarNode || value.null) {
			value.line, value.column = key.line, key.column
		}
		switch first := seen[name]; {
		case key.kind != scalarNode:
			b.errorf(n, "a key must be text, not %s: quote text that starts with `{` or `[`", key.describe())
		case entry[0].ShortTag() == "!!merge":
			all = append(all, b.mergeSources(key, value)...)
		case first != nil:
			b.errorf(key, "duplicate key, first set on line %d: keep one of them", first.line)
		default:
			seen[name] = key
			all = append(all, pair{key, value})
		}
	}
	// The map's own keys win over merged ones, and earlier merges over later.
	taken := map[string]bool{}
	for _, entry := range all {
		name := entry.key.text
		if own := seen[name]; !taken[name] && (own == nil || own == entry.key) {
			taken[name] = true
			n.pairs = append(n.pairs, entry)
		}
	}
}

func (b *treeBuilder) mergeSources(key, value *node) []pair {
	sources := []*node{value}
	if value.kind == listNode {
		sources = value.items
	}
	var pairs []pair
	for _, source := range sources {
		if source.kind != mapNode {
			b.errorf(key, "`<<` merges maps, not %s: write `<<: *NAME` for a map marked `&NAME`", source.describe())
		}
		pairs = append(pairs, source.pairs...)
	}
	return pairs
}
