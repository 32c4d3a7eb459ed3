package terraform

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"
	tfjson "github.com/hashicorp/terraform-json"
)

const (
	engineDir = ".terraform"
	planFile  = engineDir + "/virtspace.tfplan"
	stampFile = engineDir + "/virtspace-init"
	lockFile  = ".terraform.lock.hcl"
	// stopPatience is how long an interrupted engine may take to finish an upload and save its state.
	stopPatience = time.Hour
)

// Runner runs an engine in an export's folder.
type Runner struct {
	Engine
	folder *Folder
	tf     *tfexec.Terraform
	lent   tfexec.ReattachInfo
	used   bool
}

// In prepares the engine to run in a folder. It takes the process's
// environment, so mirrors and caches apply as they are configured.
func (e Engine) In(folder *Folder, provider *LentProvider) (*Runner, error) {
	tf, err := tfexec.NewTerraform(folder.root, e.Path)
	if err != nil {
		return nil, err
	}
	return &Runner{Engine: e, folder: folder, tf: tf, lent: provider.at}, tf.SetWaitDelay(stopPatience)
}

// Close removes the saved plan, which may hold secrets, and keeps the state to its owner.
func (r *Runner) Close() {
	if !r.used {
		return
	}
	_ = os.Remove(r.folder.path(planFile)) // there may be none, of either
	states, _ := filepath.Glob(filepath.Join(globEscaper.Replace(r.folder.root), stateFile+"*"))
	for _, state := range states {
		if info, err := os.Stat(state); err == nil && info.Mode().IsRegular() {
			_ = os.Chmod(state, 0o600)
		}
	}
}

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

func (r *Runner) failed(ctx context.Context, verb string, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	message := err.Error()
	if _, said, isExit := strings.Cut(message, "\n"); isExit && strings.TrimSpace(said) != "" {
		message = strings.TrimSpace(said)
	}
	return fmt.Errorf("%s %s failed in %s:\n%s", r.Product, verb, r.folder.Dir, message)
}

// Init installs modules and providers, unless this engine has done so for this
// configuration: it would ask the registry each time.
func (r *Runner) Init(ctx context.Context) error {
	r.used = true
	if err := r.adoptState(ctx); err != nil {
		return err
	}
	if stamp, err := os.ReadFile(r.folder.path(stampFile)); err == nil && string(stamp) == r.stamp() {
		return nil
	}
	if err := r.tf.Init(ctx, tfexec.Reattach(r.lent)); err != nil {
		return r.failed(ctx, "init", err)
	}
	return os.WriteFile(r.folder.path(stampFile), []byte(r.stamp()), 0o600)
}

// TakeOver makes ready to apply the plan that was made in a draft, once this folder has the same export.
func (r *Runner) TakeOver(ctx context.Context, draft *Runner) error {
	if err := r.adoptState(ctx); err != nil { // it fails on a lock file whose providers are not installed yet
		return err
	}
	if draft.folder.Has(lockFile) { // the plan holds only with these very providers
		if err := copyFile(draft.folder.path(lockFile), r.folder.path(lockFile), 0o644); err != nil {
			return err
		}
	}
	if err := r.Init(ctx); err != nil {
		return err
	}
	return copyFile(draft.folder.path(planFile), r.folder.path(planFile), 0o600)
}

// stamp covers the lock file too, which another engine rewrites.
func (r *Runner) stamp() string {
	inputs := fmt.Append(nil, r.Engine, len(r.lent))
	entries, _ := os.ReadDir(r.folder.root) // what cannot be read fails the init
	for _, entry := range entries {
		if name := entry.Name(); slices.Contains([]string{".tf", ".tofu", ".hcl"}, filepath.Ext(strings.TrimSuffix(name, ".json"))) {
			content, _ := os.ReadFile(r.folder.path(name))
			inputs = append(inputs, digest(name, content)...)
		}
	}
	return digest(stampFile, inputs)
}

// tofuProvider finds in a state the providers that OpenTofu has put under its own registry.
var tofuProvider = regexp.MustCompile(`provider\[\\"([^/"]*opentofu[^/"]*/([^/"]+/[^/"\\]+))\\"\]`)

// adoptState renames OpenTofu's providers for Terraform, which refuses them.
// OpenTofu does the reverse by itself.
func (r *Runner) adoptState(ctx context.Context) error {
	if r.Product != Terraform {
		return nil
	}
	state, _ := os.ReadFile(r.folder.path(stateFile)) // without a state there is nothing to rename
	renamed := map[string]bool{}
	for _, match := range tofuProvider.FindAllStringSubmatch(string(state), -1) {
		if renamed[match[1]] {
			continue
		}
		renamed[match[1]] = true
		if err := r.tf.Get(ctx); err != nil { // the next command needs the modules, and init needs that command
			return r.failed(ctx, "get", err)
		}
		// terraform-exec lacks this command. It is short, and must not be killed while it writes.
		command := exec.Command(r.Path, "state", "replace-provider", "-no-color", "-auto-approve", match[1], match[2])
		lent, err := json.Marshal(r.lent)
		if err != nil {
			return err
		}
		command.Dir, command.Env = r.folder.root, append(os.Environ(), "CHECKPOINT_DISABLE=1", "TF_REATTACH_PROVIDERS="+string(lent))
		if output, err := command.CombinedOutput(); err != nil {
			return r.failed(ctx, "state replace-provider", fmt.Errorf("%w\n%s", err, output))
		}
	}
	return nil
}

// Action is what a plan does to a resource.
type Action string

// The actions.
const (
	Create  Action = "create"
	Update  Action = "update"
	Replace Action = "replace"
	Delete  Action = "delete"
)

// Change is a step of a plan.
type Change struct {
	Address, Type string
	Action        Action
	// Before and After are the name of the resource, or of the network that it is on, where it has one.
	Before, After string
	// Machine is the state's key for the machine that it is part of, if any.
	Machine string
	// Kept marks a disk that the state keeps. Bytes are a disk's size before and after.
	Kept  bool
	Bytes [2]uint64
	// Moved says that the state has it under another address.
	Moved bool
}

// PlanOptions choose another plan than the one for the whole export.
type PlanOptions struct {
	Destroy bool
	// Replace has the addresses of resources to make anew.
	Replace []string
	// Machines limits the plan to those with these keys, and what they need.
	Machines []string
}

// Plan saves a plan for Apply, and lists what it changes.
func (r *Runner) Plan(ctx context.Context, chosen PlanOptions) ([]Change, error) {
	options := []tfexec.PlanOption{tfexec.Out(planFile), tfexec.Destroy(chosen.Destroy), tfexec.Reattach(r.lent)}
	for _, address := range chosen.Replace {
		options = append(options, tfexec.Replace(address))
	}
	for _, key := range chosen.Machines {
		options = append(options, tfexec.Target("module."+label(key)))
	}
	differs, err := r.tf.Plan(ctx, options...)
	if err != nil {
		_ = os.Remove(r.folder.path(stampFile)) // a provider may have gone missing
		return nil, r.failed(ctx, "plan", err)
	}
	if !differs {
		return nil, nil
	}
	plan, err := r.tf.ShowPlanFile(ctx, planFile, tfexec.Reattach(r.lent))
	if err != nil {
		return nil, r.failed(ctx, "show", err)
	}
	var changes []Change
	for _, resource := range plan.ResourceChanges {
		if change, changed := changeOf(resource); changed {
			changes = append(changes, change)
		}
	}
	return changes, nil
}

func changeOf(resource *tfjson.ResourceChange) (change Change, changed bool) {
	change = Change{Address: resource.Address, Type: resource.Type, Moved: resource.PreviousAddress != ""}
	if match := inMachine.FindStringSubmatch(resource.ModuleAddress); match != nil {
		change.Machine = match[1]
	}
	switch actions := resource.Change.Actions; {
	case actions.Create():
		change.Action = Create
	case actions.Update():
		change.Action = Update
	case actions.Replace():
		change.Action = Replace
	case actions.Delete():
		change.Action = Delete
	default:
		return change, false
	}
	var values struct {
		Before, After struct {
			Name, Network string
			Keep          bool
			Bytes         uint64
		}
	}
	text, _ := json.Marshal(resource.Change) // it has just been read
	_ = json.Unmarshal(text, &values)        // a user's own resource may have other types
	change.Before, change.After, change.Kept = cmp.Or(values.Before.Name, values.Before.Network), cmp.Or(values.After.Name, values.After.Network), values.Before.Keep
	change.Bytes = [2]uint64{values.Before.Bytes, values.After.Bytes}
	return change, true
}

var inMachine = regexp.MustCompile(`^module\.` + label("") + `[^.]+\.module\.machine\["([^"]+)"\]$`)

// Apply carries out the saved plan, and tells when work on a resource begins
// and ends. Once ctx ends, it waits for the engine to save its state.
func (r *Runner) Apply(ctx context.Context, progress func(address string, finished bool)) error {
	log := &applyLog{progress: progress}
	err := r.tf.ApplyJSON(ctx, log, tfexec.DirOrPlan(planFile), tfexec.Reattach(r.lent))
	if err == nil {
		return nil
	}
	if len(log.errors) > 0 {
		err = errors.New("\n" + strings.Join(log.errors, "\n"))
	}
	return r.failed(ctx, "apply", err)
}

// applyLog reads the engine's JSON lines.
type applyLog struct {
	progress func(address string, finished bool)
	partial  []byte
	errors   []string
}

func (l *applyLog) Write(data []byte) (int, error) {
	l.partial = append(l.partial, data...)
	for {
		line, rest, whole := bytes.Cut(l.partial, []byte("\n"))
		if !whole {
			return len(data), nil
		}
		l.partial = rest
		var message struct {
			Type       string
			Hook       struct{ Resource struct{ Addr string } }
			Diagnostic struct{ Severity, Summary, Detail, Address string }
		}
		_ = json.Unmarshal(line, &message) // other lines tell nothing
		switch problem := message.Diagnostic; {
		case message.Type == "apply_start", message.Type == "apply_complete":
			l.progress(message.Hook.Resource.Addr, message.Type == "apply_complete")
		case problem.Severity == "error":
			l.errors = append(l.errors, strings.TrimPrefix(fmt.Sprintf("%s: %s: %s", problem.Address, problem.Summary, problem.Detail), ": "))
		}
	}
}
