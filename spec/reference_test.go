package spec

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"text/template"
)

var update = flag.Bool("update", false, "rewrite the generated and golden files")

func checkGolden(t *testing.T, path string, want []byte) {
	t.Helper()
	if *update {
		writeFile(t, path, string(want))
	}
	if stored, err := os.ReadFile(path); err != nil || !bytes.Equal(stored, want) {
		t.Errorf("%s is stale (%v): run `go test ./spec -update`, and review the change", path, err)
	}
}

func TestGeneratedFilesAreFresh(t *testing.T) {
	checkGolden(t, "../docs/reference/virtspace.schema.json", Schema())
	checkGolden(t, "../docs/reference/manifest.md", reference(t))
}

func TestReferenceExamplesParse(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(reference(t), -1)
	if len(examples) == 0 {
		t.Fatal("the reference has no examples")
	}
	for _, example := range examples {
		mustParse(t, string(example[1]))
	}
}

type referenceRow struct{ Key, Type, Default, Doc string }

type referenceSection struct {
	Name      string
	Exclusive bool
	Rows      []referenceRow
}

func reference(t *testing.T) []byte {
	t.Helper()
	sizes := func(rule sizeRule) string { return fmt.Sprintf("%s to %s", rule.least, rule.most) }
	page := struct {
		Sections                                                []referenceSection
		Columns                                                 []referenceRow
		Memory, Disk                                            string
		Written, Ignition, Ports, Networks                      int
		CSVRow, MIMEHeader                                      Size
		FileSize, PayloadSize, Text                             Size
		Name, Parts, PartDepth, Depth, Values, Machines, Errors int
	}{
		Memory: sizes(memorySizes), Disk: sizes(diskSizes),
		FileSize: maxFileSize, PayloadSize: maxPayloadSize, Text: maxText,
		Name: maxNameLength, Parts: maxParts, PartDepth: maxPartDepth, Depth: maxDepth,
		Written: maxWritten, Ignition: maxIgnition, CSVRow: maxCSVRow, MIMEHeader: maxMIMEHeader,
		Values: maxValues, Machines: maxMachines, Errors: maxErrors, Ports: maxPorts, Networks: maxNetworks,
	}
	for _, object := range objectsIn(manifestKeys, nil) {
		section := referenceSection{Name: object.name, Exclusive: object.exclusive}
		for _, k := range object.keys {
			section.Rows = append(section.Rows, referenceRow{k.name, typeName(k.shape), k.fallback, k.doc})
		}
		page.Sections = append(page.Sections, section)
	}
	for _, column := range []int{nameColumn, ipColumn, macColumn} {
		page.Columns = append(page.Columns, referenceRow{Key: columnNames[column], Doc: "`" + strings.Join(columnHeadings[column], "`, `") + "`"})
	}
	var out bytes.Buffer
	if err := template.Must(template.ParseFiles(filepath.Join("testdata", "manifest.md.tmpl"))).Execute(&out, page); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// objectsIn appends the objects under s to found, each once. That of
// `defaults:` is left out, since it repeats a workspace's keys.
func objectsIn(s *shape, found []*shape) []*shape {
	if s == nil || s == defaultsKeys || slices.Contains(found, s) {
		return found
	}
	if s.kind == objectShape {
		found = append(found, s)
	}
	for _, k := range s.keys {
		found = objectsIn(k.shape, found)
	}
	for _, option := range s.choices {
		found = objectsIn(option, found)
	}
	return objectsIn(s.item, found)
}

func typeName(s *shape) string {
	var names []string
	switch s.kind {
	case textShape:
		return s.name
	case boolShape:
		return "boolean"
	case intShape:
		return fmt.Sprintf("%d to %d", s.least, s.most)
	case listShape:
		return cmp.Or(s.name, fmt.Sprintf("list of up to %d: %s", s.most, typeName(s.item)))
	case dictShape:
		return "map of " + typeName(s.item)
	case objectShape:
		if s == defaultsKeys {
			s = workspaceKeys
		}
		return fmt.Sprintf("[%[1]s](#%[1]s)", s.name)
	case enumShape:
		for _, word := range s.words {
			names = append(names, "`"+word+"`")
		}
		return strings.Join(names, ", ")
	}
	for _, option := range s.choices {
		names = append(names, typeName(option))
	}
	return strings.Join(names, ", or ")
}
