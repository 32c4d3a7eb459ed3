package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/viper"

	"github.com/virtspace/virtspace/internal/redact"
	"github.com/virtspace/virtspace/workspace"
)

// settings are what belongs to a person or a computer, and not to a project.
type settings struct {
	URI      string                                         `mapstructure:"uri" json:"uri"`
	Pool     string                                         `mapstructure:"pool" json:"pool"`
	Jump     string                                         `mapstructure:"jump" json:"jump"`
	AgentDir string                                         `mapstructure:"agent_dir" json:"agent_dir"`
	Images   map[string]map[string]workspace.CatalogueEntry `mapstructure:"images" json:"images"`
	// Sources says where each plain setting comes from.
	Sources map[string]string `mapstructure:"-" json:"sources"`
}

// plainSettings maps each setting but images to its flag, if it has one.
var plainSettings = map[string]string{"uri": "connect", "pool": "pool", "jump": "", "agent_dir": ""}

// settingsFiles are in rising order of precedence.
func settingsFiles() []string {
	home, _ := os.UserHomeDir()
	return []string{"/etc/virtspace/config.yaml", filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "virtspace", "config.yaml")}
}

// newViper does not split keys at dots, which names such as ubuntu-24.04 have.
func newViper() *viper.Viper {
	v := viper.NewWithOptions(viper.KeyDelimiter("::"))
	v.SetConfigType("yaml")
	return v
}

func (a *app) settings() (settings, error) {
	v, sources := newViper(), map[string]string{}
	v.SetDefault("uri", cmp.Or(os.Getenv("LIBVIRT_DEFAULT_URI"), workspace.DefaultURI))
	v.SetDefault("pool", workspace.DefaultPool)
	for key := range plainSettings {
		sources[key] = "default"
	}
	if os.Getenv("LIBVIRT_DEFAULT_URI") != "" {
		sources["uri"] = "LIBVIRT_DEFAULT_URI"
	}
	for _, path := range settingsFiles() {
		file, err := readSettingsFile(path)
		if err == nil {
			err = v.MergeConfigMap(file.AllSettings())
		}
		if err != nil {
			return settings{}, fmt.Errorf("%s: %w", path, err)
		}
		for key := range plainSettings {
			if file.IsSet(key) {
				sources[key] = path
			}
		}
	}
	for key, flagName := range plainSettings {
		variable := "VIRTSPACE_" + strings.ToUpper(key)
		if err := v.BindEnv(key, variable); err != nil {
			return settings{}, err
		}
		if os.Getenv(variable) != "" {
			sources[key] = variable
		}
		if flag := a.root.PersistentFlags().Lookup(flagName); flag != nil && flag.Changed {
			v.Set(key, flag.Value.String())
			sources[key] = "--" + flagName
		}
	}
	result := settings{Sources: sources, Images: map[string]map[string]workspace.CatalogueEntry{}}
	if err := v.Unmarshal(&result); err != nil {
		return result, err
	}
	if strings.ContainsAny(result.Pool, "/\n") || strings.HasPrefix(result.Pool, ".") {
		return result, fmt.Errorf("pool %q (from %s) is not a pool's name: see `virsh pool-list --all`", result.Pool, sources["pool"])
	}
	return result, nil
}

// readSettingsFile returns no settings for a file that is not there.
func readSettingsFile(path string) (*viper.Viper, error) {
	file := newViper()
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return file, nil
	}
	if _, statErr := os.Stat(path); statErr != nil { // such as a home folder that belongs to somebody else
		return file, nil //nolint:nilerr // a folder that cannot be entered holds no settings of this user's
	}
	if err == nil {
		err = file.ReadConfig(bytes.NewReader(data))
	}
	if err != nil {
		return nil, err
	}
	for key := range file.AllSettings() {
		if _, plain := plainSettings[key]; !plain && key != "images" {
			return nil, fmt.Errorf("%q is not a setting: they are %s and images", key, strings.Join(slices.Sorted(maps.Keys(plainSettings)), ", "))
		}
	}
	var read settings
	if err := file.UnmarshalExact(&read); err != nil {
		return nil, fmt.Errorf("%w\nan image is written as `images: {NAME: {amd64: {url: …, sha256: …}}}`", err)
	}
	for name, arches := range read.Images {
		for arch, entry := range arches {
			if arch != "amd64" && arch != "arm64" || entry.URL == "" {
				return nil, fmt.Errorf("images.%s.%s: write amd64 or arm64, with a url below it", name, arch)
			}
		}
	}
	return file, nil
}

func (a *app) config() (workspace.Config, error) {
	s, err := a.settings()
	return workspace.Config{URI: s.URI, Jump: s.Jump, Pool: s.Pool, Images: s.Images, AgentDir: s.AgentDir, Report: a.progress.report}, err
}

func (a *app) configCommand() *cobra.Command {
	show := &cobra.Command{
		Use:   "show",
		Short: "Print the settings, and where each comes from",
		Long: "Settings come from flags, then VIRTSPACE_* variables, then\n" +
			"$XDG_CONFIG_HOME/virtspace/config.yaml, then /etc/virtspace/config.yaml.",
		Example: "  virtspace config show\n  VIRTSPACE_POOL=fast virtspace config show -o json",
		Args:    between(0, 0),
	}
	asJSON := outputFlag(show)
	show.RunE = func(*cobra.Command, []string) error {
		s, err := a.settings()
		if err != nil {
			return err
		}
		if uri, err := url.Parse(s.URI); err == nil && uri.User != nil {
			s.URI = uri.Redacted()
		}
		rows := [][]string{{"SETTING", "VALUE", "FROM"}}
		for _, setting := range [][2]string{{"uri", s.URI}, {"pool", s.Pool}, {"jump", s.Jump}, {"agent_dir", s.AgentDir}} {
			rows = append(rows, []string{setting[0], setting[1], s.Sources[setting[0]]})
		}
		for _, name := range slices.Sorted(maps.Keys(s.Images)) {
			for _, arch := range slices.Sorted(maps.Keys(s.Images[name])) {
				entry := s.Images[name][arch]
				entry.URL, entry.ChecksumURL = redact.URL(entry.URL), redact.URL(entry.ChecksumURL)
				s.Images[name][arch], rows = entry, append(rows, []string{"images." + name + "." + arch, entry.URL, "a settings file"})
			}
		}
		return printResult(a, *asJSON, s, rows)
	}
	return parent("config", "Look at the settings", show)
}
