// Package terraform writes a layout as a root module for
// terraform-provider-libvirt, and runs OpenTofu or Terraform on it.
package terraform

import (
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/layout"
	templates "github.com/virtspace/virtspace/templates/libvirt"
)

// Backend is what the metadata of an export names as its owner, under either engine.
const Backend = "terraform"

// Root is a project, as its root module is to describe it.
type Root struct {
	URI, Jump string
	// Socket is that of a local daemon which the provider would not find by the URI.
	Socket string
	Pool   layout.Pool
	// OwnPool makes the pool a resource.
	OwnPool bool
	// Wait makes an apply wait for each machine, and not only for those that others depend on.
	Wait   bool
	Layout *layout.Layout
	// NoStart leaves it to others to start and stop the machines.
	NoStart bool
	Moves   Moves
	// Kept names the volumes that no destroy may delete, though their names do not say so.
	Kept []string
	// Origins has what each data disk is marked with if it is kept, by its path.
	Origins map[string]layout.OriginKey
	// Names are the markers of renamed disks, each as POOL/VOLUME.
	Names []string
	// Static is as from layout.StaticAddresses.
	Static map[string]bool
	// KeyVolume names the volume with the key of the records' hashes.
	KeyVolume string
}

const header = "# Written by `virtspace export terraform`. Put additions in files of your own:\n# an export stops rather than overwrite a change to this one.\n"

const gitignore = `# Seeds, settings and images, which may hold secrets. An export writes them again.
/` + PrivateDir + `/
/` + secretsFile + `
.terraform/
*.tfstate
*.tfstate.*
*.tfplan
`

const (
	secretsFile = "secrets.auto.tfvars"
	modulesDir  = "modules"
)

// Files returns the configuration with the modules that it calls. It refers to
// the content of each volume as the file VolumeFile(name), which the caller adds.
func (r Root) Files() ([]File, error) {
	variables, secrets := r.variables()
	files := []File{
		{Path: ".gitignore", Content: []byte(gitignore)},
		{Path: "versions.tf", Content: r.versions()},
		{Path: "variables.tf", Content: variables},
		{Path: "main.tf", Content: r.main()},
		{Path: "outputs.tf", Content: r.outputs()},
	}
	if len(r.Moves) > 0 {
		files = append(files, File{Path: movesFile, Content: r.moves()})
	}
	if len(secrets) > 0 {
		files = append(files, File{Path: secretsFile, Content: format(body(secrets, "\n") + "\n")})
	}
	for _, m := range r.Layout.Machines {
		files = append(files, File{Path: VolumeFile(metadataName(m)), Content: []byte(m.Record.Element())})
	}
	err := fs.WalkDir(templates.Modules, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := templates.Modules.ReadFile(name)
		files = append(files, File{Path: path.Join(modulesDir, name), Content: content})
		return err
	})
	return files, err
}

// VolumeFile is where an export keeps what is uploaded to a volume.
func VolumeFile(volume string) string { return path.Join(PrivateDir, path.Base(volume)) }

// fileOf takes names that the layout made, which need no quoting.
func fileOf(volume string) expr { return expr(`"${path.module}/` + VolumeFile(volume) + `"`) }

func (r Root) versions() []byte {
	required := block("required_providers",
		attribute{"libvirt", object(attribute{"source", text("dmacvicar/libvirt")}, attribute{"version", text("~> 0.9.7")})},
		attribute{"virtspace", object(attribute{"source", text(ownProvider)}, attribute{"version", text(">= 0.0.1")})})
	return format(header, "terraform {\nrequired_version = \">= 1.10\"\n\n"+required+"}\n",
		block(`provider "libvirt"`, attribute{"# With sshcmd the provider runs ssh, and so reads ~/.ssh/config as virtspace does.\nuri",
			`replace(replace(var.uri, "qemu+ssh:", "qemu+sshcmd:"), "qemu+unix:", "qemu:")`}),
		block(`provider "virtspace"`, attribute{"uri", "var.uri"}, attribute{"jump", text(r.Jump)}, attribute{"keep", list(r.Kept, text)}))
}

func (r Root) uriWithSocket() string {
	if r.Socket == "" {
		return r.URI
	}
	separator := "?"
	if strings.Contains(r.URI, "?") {
		separator = "&"
	}
	return r.URI + separator + "socket=" + strings.ReplaceAll(url.QueryEscape(r.Socket), "%2F", "/")
}

func (r Root) variables() (declared []byte, secrets []attribute) {
	uri := []attribute{{"description", text("The libvirt host.")}, {"type", "string"}, {"default", text(r.uriWithSocket())}}
	if parsed, err := url.Parse(r.URI); err == nil {
		if _, secret := parsed.User.Password(); secret {
			uri[2], secrets = attribute{"sensitive", "true"}, append(secrets, attribute{"uri", text(r.URI)})
		}
	}
	blocks := []string{header, block(`variable "uri"`, uri...)}
	for _, group := range r.groups() {
		if _, password := displayOf(group[0].Domain); password != "" {
			name := passwordVariable(group[0])
			secrets = append(secrets, attribute{name, text(password)})
			blocks = append(blocks, block(fmt.Sprintf("variable %q", name),
				attribute{"description", text("The password of the display of " + group[0].Spec.Name + ".")}, attribute{"type", "string"}, attribute{"sensitive", "true"}))
		}
	}
	return format(blocks...), secrets
}

// groups are the machines of each entry under `workspaces:` that has any.
func (r Root) groups() [][]*layout.Machine {
	var groups [][]*layout.Machine
	for i, m := range r.Layout.Machines {
		if i == 0 || m.Spec.Name != r.Layout.Machines[i-1].Spec.Name {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], m)
	}
	return groups
}

// label is an identifier also for a name that starts with a digit, or is "network".
func label(name string) string { return "workspace_" + name }

// awaits reports that an apply waits until the machine is ready.
func (r Root) awaits(m *layout.Machine) bool {
	return !r.NoStart && !m.Spec.Stopped &&
		(r.Wait || slices.ContainsFunc(r.Layout.Machines, func(other *layout.Machine) bool { return slices.Contains(other.Spec.DependsOn, m.Spec.Name) }))
}

func (r Root) poolName() expr {
	if r.OwnPool {
		return "virtspace_pool.this.name"
	}
	return text(r.Pool.Name)
}

func (r Root) main() []byte {
	blocks := []string{header}
	if r.OwnPool {
		blocks = append(blocks, block(`resource "virtspace_pool" "this"`, attribute{"name", text(r.Pool.Name)}, attribute{"path", text(r.Pool.Path)}),
			block("moved", attribute{"from", "libvirt_pool.this"}, attribute{"to", "virtspace_pool.this"}))
	}
	if len(r.Names) > 0 {
		blocks = append(blocks, block(`resource "virtspace_disk_names" "this"`, attribute{"markers", list(r.Names, text)},
			attribute{"depends_on", map[bool]expr{true: "[virtspace_pool.this]"}[r.OwnPool]}))
	}
	for _, network := range r.Layout.Networks {
		blocks = append(blocks, r.networkModule(network))
	}
	blocks = append(blocks, r.imagesModule())
	for _, m := range r.Layout.Machines {
		blocks = append(blocks, r.machineModule(m))
		if name := label(m.Record.StateKey()); r.awaits(m) {
			blocks = append(blocks, block(fmt.Sprintf(`resource "virtspace_ready" %q`, name),
				attribute{"for_each", expr("module." + name + ".machines\n")},
				attribute{"domain", "each.value.uuid"}, attribute{"triggers", "{ revision = each.value.revision }"}))
		}
	}
	return format(blocks...)
}

func (r Root) imagesModule() string {
	uploads, blanks := map[string]expr{r.KeyVolume: fileOf(r.KeyVolume)}, map[string]expr{}
	for _, m := range r.Layout.Machines {
		for _, shared := range m.Record.ExportedContent() {
			uploads[path.Base(shared)] = fileOf(shared)
		}
		if blank, _ := layout.ParseExportedName(m.Record.Build.Base); blank.Kind == layout.SharedBlank {
			blanks[path.Base(m.Record.Build.Base)] = expr(blank.Key) // its size, which a disk that has grown no longer has
		}
	}
	return block(`module "images"`, attribute{"source", text("./modules/images") + "\n"},
		attribute{"pool", r.poolName()}, attribute{"uploads", sortedObject(uploads)}, attribute{"blanks", sortedObject(blanks)})
}

func sortedObject(values map[string]expr) expr {
	var attributes []attribute
	for _, key := range slices.Sorted(maps.Keys(values)) {
		attributes = append(attributes, attribute{string(text(key)), values[key]})
	}
	return object(attributes...)
}

func (r Root) outputs() []byte {
	var machines []attribute
	for _, m := range r.Layout.Machines {
		name, key, nic := string(text(m.Record.Name)), m.Record.StateKey(), m.Record.NICs[0]
		ip := expr("null")
		if r.Wait && r.awaits(m) {
			ip = readyAddress(key, key) + ".ip"
		} else if nic.Address().IsValid() {
			ip = text(nic.Address().String())
		}
		machines = append(machines, attribute{name, object(
			attribute{"domain", expr(fmt.Sprintf("module.%s.machines[%s].name", label(key), text(key)))}, attribute{"ip", ip},
			attribute{"ip6", map[bool]expr{true: text(nic.IP6.String())}[nic.IP6.IsValid()]}, attribute{"mac", text(nic.MAC)})})
	}
	description, value := "Each workspace's domain and first addresses.", object(machines...)
	if r.Wait {
		description += " It is known once they are ready."
	}
	if value == "" {
		value = "{}"
	}
	return format(header, block(`output "workspaces"`, attribute{"description", text(description)}, attribute{"value", value}))
}
