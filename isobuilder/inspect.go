package isobuilder

import (
	"bytes"
	"encoding/json"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const maxSeedRead = 1 << 20

// Inspect describes an ISO. It reads only a few folders and small files.
func Inspect(iso io.ReaderAt, size int64) (*Report, error) {
	v, err := openVolume(iso, size)
	if err != nil {
		return nil, err
	}
	report := &Report{Label: v.label, Size: size}
	switch strings.ToLower(v.label) {
	case seedLabel:
		report.Kind = "seed"
		err = report.addSeed(v)
	case toolsLabel:
		report.Kind = "tools"
		err = report.addFiles(v)
	default:
		report.Kind = "other"
		err = report.addArea(v)
	}
	if err != nil {
		return nil, err
	}
	return report, nil
}

func (r *Report) addFiles(v *volume) error {
	records, err := v.list(v.root)
	for _, file := range records {
		if !file.folder {
			r.Files = append(r.Files, ReportFile{file.name, file.length})
		}
	}
	return err
}

func (r *Report) addSeed(v *volume) error {
	read := func(name string) ([]byte, error) {
		file, err := v.find(name)
		if file == nil {
			return nil, err
		}
		return v.head(*file, maxSeedRead)
	}
	metaData, err := read("meta-data")
	if err != nil {
		return err
	}
	vendorData, err := read("vendor-data")
	if err != nil {
		return err
	}
	r.InstanceID, r.Hostname = scalar(metaData, "instance-id"), scalar(metaData, "local-hostname")
	r.Agent = bytes.Contains(vendorData, []byte(boothookHeader)) && bytes.Contains(vendorData, []byte("virtspace-agent"))
	return r.addFiles(v)
}

// scalar finds a short one-line value in YAML or JSON. It takes nothing that
// follows the value, which might be a secret.
func scalar(document []byte, key string) string {
	pattern := regexp.MustCompile(`(?m)(?:^\x{feff}?|[{,]\s*)"?` + key + `"?[ \t]*:[ \t]*(?:("(?:[^"\\\n]|\\.){0,255}")|'([^'\n]{0,255})'|([^\s,}#]{1,255}))`)
	match := pattern.FindSubmatch(document)
	if match == nil {
		return ""
	}
	if value, err := strconv.Unquote(string(match[1])); err == nil {
		return value
	}
	return string(slices.Concat(match[1:]...))
}

func (r *Report) addArea(v *volume) error {
	area, err := v.findArea()
	if area == nil {
		return err
	}
	in, err := parseInitrd(area.content)
	if err != nil {
		return unreadableArea(err)
	}
	r.Kind = "discovery"
	r.Area = &ReportArea{
		File:        area.file,
		Offset:      area.offset,
		Length:      int64(len(area.content)),
		Used:        int64(in.used),
		Compression: strings.Join(slices.Compact(in.compressions), "+"),
	}
	for i := range in.members {
		m := &in.members[i]
		if !m.regular || in.find(m.name) != m {
			continue
		}
		r.Members = append(r.Members, ReportFile{m.name, int64(len(m.content))})
		if strings.HasSuffix(m.name, ".ign") {
			config := summarise(m)
			r.Configs = append(r.Configs, config)
			r.Agent = r.Agent || config.Agent
		}
	}
	return nil
}

// summarise decodes only the fields that are safe to show, of any spec version.
func summarise(m *member) ReportConfig {
	type named struct{ Name string }
	var config struct {
		Ignition struct{ Version string }
		Passwd   struct{ Users []named }
		Storage  struct{ Files []struct{ Path string } }
		Systemd  struct{ Units []named }
	}
	summary := ReportConfig{Member: m.name}
	// Each list element costs far more memory than its shortest JSON.
	const maxElements = 100000
	if bytes.Count(m.content, []byte(",")) > maxElements {
		summary.Problem = "too large to summarise"
		return summary
	}
	if json.Unmarshal(m.content, &config) != nil {
		// The decoder's own words may quote the content.
		summary.Problem = "not a valid Ignition config"
		return summary
	}
	summary.Version = config.Ignition.Version
	for _, user := range config.Passwd.Users {
		summary.Users = append(summary.Users, user.Name)
	}
	for _, file := range config.Storage.Files {
		summary.Files = append(summary.Files, file.Path)
	}
	for _, unit := range config.Systemd.Units {
		summary.Units = append(summary.Units, unit.Name)
	}
	summary.Agent = slices.Contains(summary.Units, installUnit)
	return summary
}
