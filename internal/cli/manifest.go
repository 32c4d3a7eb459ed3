package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"libvirt.org/go/libvirtxml"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
	"github.com/virtspace/virtspace/workspace"
)

const starterManifest = `# Run "virtspace up", then "virtspace ssh dev". "virtspace schema" lists every key.
%sworkspaces:
  dev:
    image: %s
    cpus: 2
    memory: 2GiB
    # disk: 20GiB
    # user_data: ./cloud-config.yaml
    # agent:
    #   env: {GREETING: hello}
    #   startup_script: echo "$GREETING" >/etc/motd
    #   ready:
    #     - tcp: 22
`

// manifestCommands write and check manifests.
type manifestCommands struct{ *app }

func (c manifestCommands) initCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "init",
		Short:   "Write a manifest to start from",
		Example: "  virtspace init\n  virtspace init --image ./debian.qcow2 --project lab",
		Args:    between(0, 0),
	}
	image := command.Flags().String("image", "debian-13", "a catalogue `name`, URL or path")
	command.RunE = func(*cobra.Command, []string) error {
		project, err := c.projects.named("")
		if err != nil {
			return err
		}
		// Without a name, two people's folders are never taken for one project.
		name := ""
		if c.projects.project != "" {
			name = "name: " + layout.YAMLScalar(project.Name) + "\n"
		}
		path := c.projects.manifestPath()
		text := fmt.Appendf(nil, starterManifest, name, layout.YAMLScalar(*image))
		if _, err := spec.Parse(text, path); err != nil {
			return err
		}
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s exists already, and is left as it is: edit it, or name another file with -f", path)
		}
		if err != nil {
			return err
		}
		_, err = file.Write(text)
		if err = errors.Join(err, file.Close()); err != nil {
			return errors.Join(err, os.Remove(path))
		}
		fmt.Fprintf(c.stderr, "wrote %s; next: virtspace up\n", path)
		return nil
	}
	return command
}

type validation struct {
	Valid  bool           `json:"valid"`
	Errors []invalidField `json:"errors"`
}

type invalidField struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Field   string `json:"field"`
	Message string `json:"message"`
}

func (c manifestCommands) validateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "validate",
		Short:   "Check the manifest, without libvirt",
		Example: "  virtspace validate\n  virtspace validate -f staging.yaml -o json",
		Args:    between(0, 0),
	}
	asJSON := outputFlag(command)
	command.RunE = func(*cobra.Command, []string) error {
		manifest, project, err := c.projects.loadManifest()
		problems, invalid := errors.AsType[spec.Errors](err)
		if bool(*asJSON) && (invalid || err == nil) {
			report := validation{Valid: !invalid, Errors: []invalidField{}}
			for _, problem := range problems {
				report.Errors = append(report.Errors, invalidField{problem.File, problem.Line, problem.Column, problem.Field, problem.Message})
			}
			if err := printJSON(c.terminal, report); err != nil || !invalid {
				return err
			}
			return exitError{status: 1}
		}
		if err != nil {
			return err
		}
		machines := 0
		for _, group := range manifest.Workspaces {
			machines += len(group.Hosts)
		}
		fmt.Fprintf(c.stdout, "%s is valid: project %s, %s\n", c.projects.manifestPath(), project.Name, counted(machines, "workspace"))
		return nil
	}
	return command
}

func counted(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}

func (c manifestCommands) renderCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "render [NAME...]",
		Short: "Print the libvirt XML that the manifest stands for",
		Long: "Print the XML of the network, the volumes and the domains, without secrets. Nothing\n" +
			"is made. Without a daemon to ask, it assumes an empty host with KVM.",
		Example:           "  virtspace render\n  virtspace render web-0 --only domain | virt-xml-validate /dev/stdin domain",
		ValidArgsFunction: c.completeNames,
	}
	only := command.Flags().String("only", "", "print one `kind`: network, volume or domain")
	command.RunE = func(command *cobra.Command, names []string) error {
		if !slices.Contains([]string{"", "network", "volume", "domain"}, *only) {
			return usageError(command, "--only takes network, volume or domain")
		}
		manifest, project, config, err := c.manifestAndConfig()
		if err != nil {
			return err
		}
		rendered, err := workspace.Render(command.Context(), config, project, manifest, names)
		if err != nil {
			return err
		}
		documents := map[string][]libvirtxml.Document{}
		if rendered.Network != nil {
			documents["network"] = []libvirtxml.Document{rendered.Network}
		}
		for _, network := range rendered.Networks {
			documents["network"] = append(documents["network"], network)
		}
		for _, disk := range rendered.Disks {
			documents["volume"] = append(documents["volume"], disk)
		}
		for _, domain := range rendered.Domains {
			documents["domain"] = append(documents["domain"], domain)
		}
		return c.printDocuments(documents, *only)
	}
	return command
}

func (c manifestCommands) printDocuments(documents map[string][]libvirtxml.Document, only string) error {
	for _, kind := range []string{"network", "volume", "domain"} {
		for _, document := range documents[kind] {
			text, err := document.Marshal()
			if err != nil {
				return err
			}
			if only == "" || only == kind {
				fmt.Fprintln(c.stdout, text)
			}
		}
	}
	return nil
}

func (c manifestCommands) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the manifest's JSON Schema",
		Example: "  virtspace schema > virtspace.schema.json",
		Args:    between(0, 0),
		RunE: func(*cobra.Command, []string) error {
			_, err := c.stdout.Write(spec.Schema())
			return err
		},
	}
}
