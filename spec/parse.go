package spec

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Load reads and parses the manifest at path. Mistakes in it come as [Errors];
// the error for a missing file matches [io/fs.ErrNotExist].
func Load(path string) (*Manifest, error) {
	data, err := readHead(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	return Parse(data, path)
}

// LoadUnfinished is Load for a manifest that is about to get an entry: it may have nothing under `workspaces:`.
func LoadUnfinished(path string) (*Manifest, error) {
	data, err := readHead(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	return parse(data, path, true)
}

// Parse parses a manifest, and returns every mistake in it as [Errors].
// Relative paths are resolved against path's folder. It reads the user-data,
// Ignition, CSV, key and XML files that the manifest names, but no image and no
// secret.
func Parse(data []byte, path string) (*Manifest, error) { return parse(data, path, false) }

func parse(data []byte, path string, unfinished bool) (*Manifest, error) {
	if Size(len(data)) > maxFileSize {
		return nil, Errors{{File: path, Message: fmt.Sprintf("the manifest is larger than the limit of %s: move user_data and hosts into files", maxFileSize)}}
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	p := &parser{file: path, dir: dir, unfinished: unfinished, seen: map[Error]bool{}, contents: map[contentKey]*content{}, slips: map[unknownKey]string{}}
	root, errs := parseYAML(cleanText(data), manifestYAML)
	for _, mistake := range errs {
		mistake.File = path
		p.add(mistake, mistake.Line, mistake.Column)
	}
	var manifest *Manifest
	if root != nil {
		manifest = p.manifest(root)
	}
	if len(p.findings) > 0 {
		return nil, p.sortedErrors()
	}
	return manifest, nil
}

var nameLine = regexp.MustCompile(`(?m)^["']?name["']?[ \t]*:.*$`)

// ReadName returns the manifest's `name:`, or "" if it has none, whatever else
// is wrong with the file. An invalid or ambiguous name is an error.
func ReadName(path string) (string, error) {
	data, err := readHead(path, maxFileSize)
	if err != nil {
		return "", err
	}
	text := cleanText(data)
	p := &parser{file: path, seen: map[Error]bool{}}
	read := func(root *node) string { return field{root.child("name"), p, aName}.checked(CheckProjectName) }

	var name string
	root, errs := parseYAML(text, manifestYAML)
	ambiguous := slices.ContainsFunc(errs, func(e Error) bool { return e.Field == "name" })
	if root != nil && !ambiguous {
		name = read(root)
	} else {
		// Text that does not decode may hide a name.
		if errs := checkUTF8(text); errs != nil && !nameLine.Match(text) {
			errs[0].File = path
			return "", errs
		}
		// Read each `name:` line on its own.
		for _, span := range nameLine.FindAllIndex(text, maxDepth) {
			number := strings.Count(string(text[:span[0]]), "\n") + 1
			line, errs := parseYAML(text[span[0]:span[1]], manifestYAML)
			if len(errs) > 0 {
				return "", Errors{{File: path, Line: number, Field: "name", Message: errs[0].Message}}
			}
			if value := line.child("name"); value != nil {
				value.line = number
				next := read(line)
				if name != "" && next != name {
					p.errorf(value, "duplicate key: keep one of them")
				}
				name = next
			}
		}
	}
	if len(p.findings) > 0 {
		return "", p.sortedErrors()
	}
	return name, nil
}

// parser holds the state of one call of Parse.
type parser struct {
	// unfinished allows a manifest without workspaces.
	unfinished bool
	file, dir  string
	findings   []finding
	seen       map[Error]bool
	total      weight
	contents   map[contentKey]*content
	// slips holds the key that each unknown one was likely meant to be.
	slips map[unknownKey]string

	// inDefaults is set while `defaults:` is checked on its own; current, while
	// a workspace is read.
	inDefaults bool
	current    *pair
}

// finding is a mistake, and the place in the manifest that it sorts by.
type finding struct {
	mistake      Error
	line, column int
}

func (p *parser) full() bool { return len(p.findings) > maxErrors }

// add drops repeats, which values shared by several workspaces cause.
func (p *parser) add(mistake Error, line, column int) {
	if !p.seen[mistake] && !p.full() {
		p.seen[mistake] = true
		p.findings = append(p.findings, finding{mistake, line, column})
	}
}

func (p *parser) errorf(n *node, format string, args ...any) {
	mistake := Error{File: cmp.Or(n.file, p.file), Line: n.line, Column: n.column, Field: n.path(), Message: fmt.Sprintf(format, args...)}
	for n.file != "" {
		n = n.parent
	}
	p.add(mistake, n.line, n.column)
}

// place says where a node is, for a message about another one.
func (p *parser) place(n *node) string {
	return fmt.Sprintf("line %d of %s", n.line, filepath.Base(cmp.Or(n.file, p.file)))
}

func (p *parser) sortedErrors() Errors {
	slices.SortStableFunc(p.findings, func(a, b finding) int {
		return cmp.Or(cmp.Compare(a.line, b.line), cmp.Compare(a.column, b.column), cmp.Compare(a.mistake.Line, b.mistake.Line))
	})
	errs := make(Errors, len(p.findings))
	for i, found := range p.findings {
		errs[i] = found.mistake
	}
	if p.full() {
		errs[maxErrors] = Error{File: p.file, Message: fmt.Sprintf("stopped after %d mistakes", maxErrors)}
	}
	return errs
}

func (p *parser) manifest(root *node) *Manifest {
	if root.null {
		p.errorf(root, "the manifest is empty: add `workspaces:`, or write one with `virtspace init`")
		return nil
	}
	p.total = root.weight
	root.pairs = slices.DeleteFunc(root.pairs, func(entry pair) bool { return strings.HasPrefix(entry.key.text, "x-") })
	top := field{root, p, manifestKeys}
	if !top.object() {
		return nil
	}
	manifest := &Manifest{
		Name: top.get("name").checked(CheckProjectName),
		Dir:  p.dir,
		File: filepath.Base(p.file),

		RenamedFrom: top.get("renamed_from").checked(CheckProjectName),
		Pool:        top.get("pool").checked(checkLibvirtName),
	}
	networks := p.readNetworks(top)
	entries := p.workspaces(top.get("workspaces"), top.get("defaults"))
	p.checkNames(entries)
	p.checkDependencies(entries)
	p.checkRenames(entries)
	if manifest.RenamedFrom != "" && manifest.RenamedFrom == manifest.Name {
		top.get("renamed_from").errorf("that is the project's name now: give the one that it had before")
	}
	networks.join(entries)
	p.checkAddresses(networks, entries)
	networks.checkOverlaps()
	networks.checkEgress(entries)
	networks.checkNetworkBoot(entries)
	p.readPorts(top.get("ports"), networks, entries)
	manifest.Network = networks[0].Network
	for _, named := range networks[1:] {
		manifest.Networks = append(manifest.Networks, named.Network)
	}
	for _, entry := range entries {
		manifest.Workspaces = append(manifest.Workspaces, entry.Workspace)
	}
	return manifest
}

// readNamedFile reads a file that the manifest names.
func (p *parser) readNamedFile(path string, limit Size) ([]byte, error) {
	// Opening a pipe or a terminal could wait for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("cannot read %s: it is not a regular file", path)
	} else if err == nil && Size(info.Size()) > limit {
		return nil, tooLarge(path, limit)
	}
	if err := p.total.add(weight{}); err != nil {
		return nil, err
	}
	data, err := readFile(path, limit)
	if err != nil {
		return nil, err
	}
	return data, p.total.add(weight{text: Size(len(data))})
}
