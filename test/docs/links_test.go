// Package docs checks the manual.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^```.*?^```")
	link        = regexp.MustCompile(`\]\(([^):\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^a-z0-9 _-]`)
)

// pages has each Markdown file's text, by its path.
func pages(t *testing.T) (fs.FS, map[string]string) {
	root, found := os.DirFS("../.."), map[string]string{}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if path.Ext(name) == ".md" {
			var text []byte
			text, err = fs.ReadFile(root, name)
			found[name] = string(text)
		}
		return err
	})
	if err != nil || found["README.md"] == "" {
		t.Fatalf("cannot read the pages: %v", err)
	}
	return root, found
}

func TestLinksLeadSomewhereAndEveryPageHasOne(t *testing.T) {
	root, texts := pages(t)
	anchors, linked := map[string]bool{}, map[string]bool{}
	for name, text := range texts {
		texts[name] = codeBlock.ReplaceAllString(text, "")
		for _, title := range heading.FindAllStringSubmatch(texts[name], -1) {
			anchors[name+"#"+strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")] = true
		}
	}
	for name, text := range texts {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			file, anchor, hasAnchor := strings.Cut(match[1], "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			linked[target] = true
			if _, err := fs.Stat(root, target); err != nil || hasAnchor && !anchors[target+"#"+anchor] {
				t.Errorf("%s: %s leads nowhere", name, match[1])
			}
		}
	}
	for name := range texts {
		if strings.HasPrefix(name, "docs/") && !linked[name] {
			t.Errorf("no page links to %s", name)
		}
	}
}
