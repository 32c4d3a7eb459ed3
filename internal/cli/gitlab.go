package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/ssh"
	"github.com/virtspace/virtspace/internal/version"
	"github.com/virtspace/virtspace/spec"
	"github.com/virtspace/virtspace/workspace"
)

// buildFailure is the job's own fault. GitLab Runner retries every other failure.
type buildFailure struct{ err error }

func (f buildFailure) Error() string { return "the job failed" }

// executorStage maps a stage's outcome to the exit statuses that GitLab Runner names.
func executorStage(command *cobra.Command, run func(*cobra.Command, []string) error) *cobra.Command {
	status := func(variable string, fallback int) int {
		named, _ := strconv.Atoi(os.Getenv(variable)) // run by hand, there is none
		return cmp.Or(named, fallback)
	}
	validate := command.Args
	command.Args = cobra.ArbitraryArgs
	command.RunE = func(command *cobra.Command, args []string) error {
		err := validate(command, args)
		if err == nil {
			err = run(command, args)
		}
		if failure, ok := errors.AsType[buildFailure](err); ok {
			return exitError{status("BUILD_FAILURE_EXIT_CODE", 1), failure.err}
		}
		if err != nil {
			return exitError{status("SYSTEM_FAILURE_EXIT_CODE", 2), err}
		}
		return nil
	}
	return command
}

// gitlabProject names the job's project. A job can set the CUSTOM_ENV_ variables
// itself, so they count only where the runner gives no job response.
func gitlabProject() (string, error) {
	var job struct {
		ID    uint64 `json:"id"`
		Token string `json:"token"`
	}
	var err error
	if path := os.Getenv("JOB_RESPONSE_FILE"); path != "" {
		var response []byte
		if response, err = os.ReadFile(path); err == nil && json.Unmarshal(response, &job) != nil {
			err = errors.New("it is not the JSON of a job")
		}
		if err != nil {
			return "", fmt.Errorf("cannot read JOB_RESPONSE_FILE: %w", err)
		}
	} else {
		job.ID, _ = strconv.ParseUint(os.Getenv("CUSTOM_ENV_CI_JOB_ID"), 10, 64) // zero is refused below
		job.Token = os.Getenv("CUSTOM_ENV_CI_SERVER_URL") + " " + os.Getenv("CUSTOM_ENV_CI_JOB_TOKEN")
	}
	if job.ID == 0 {
		return "", errors.New("there is no job id: GitLab Runner runs this command, as a custom executor, and sets JOB_RESPONSE_FILE")
	}
	// The token tells apart the jobs of several GitLab servers.
	return fmt.Sprintf("gitlab-%d-%s", job.ID, layout.Digest(job.Token)[:8]), nil
}

type executorConfig struct {
	BuildsDir string `json:"builds_dir"`
	CacheDir  string `json:"cache_dir"`
	Shared    bool   `json:"builds_dir_is_shared"`
	Driver    struct {
		Name    string `json:"name"`
		Version string `json:"version"`
	} `json:"driver"`
}

func (a *app) gitlabCommand() *cobra.Command {
	config := executorStage(&cobra.Command{
		Use: "config", Short: "Tell the runner where builds go", Example: "  config_args = [\"gitlab\", \"config\"]", Args: between(0, 0),
	}, func(*cobra.Command, []string) error {
		config := executorConfig{BuildsDir: "/var/tmp/gitlab/builds", CacheDir: "/var/tmp/gitlab/cache"}
		config.Driver.Name, config.Driver.Version = "virtspace", version.Version
		return printJSON(a, config)
	})
	run := executorStage(&cobra.Command{
		Use: "run SCRIPT [STAGE]", Short: "Run one of the job's scripts in its VM", Example: "  run_args = [\"gitlab\", \"run\"]", Args: between(1, 2),
	}, a.onGitLabJob(a.runGitLabScript))
	cleanup := executorStage(&cobra.Command{
		Use: "cleanup", Short: "Remove the job's VM", Example: "  cleanup_args = [\"gitlab\", \"cleanup\"]", Args: between(0, 0),
	}, a.onGitLabJob(func(ctx context.Context, client *workspace.Client, project string, _ []string) error {
		return client.RemoveJob(ctx, project)
	}))
	return parent("gitlab", "Be GitLab Runner's custom executor, with a VM for each job", config, a.gitlabPrepareCommand(), run, cleanup)
}

func (a *app) onGitLabJob(do func(ctx context.Context, client *workspace.Client, project string, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		project, err := gitlabProject()
		if err != nil {
			return err
		}
		return a.connected(command.Context(), func(client *workspace.Client) error { return do(command.Context(), client, project, args) })
	}
}

func (a *app) gitlabPrepareCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "prepare [--image IMAGE | WORKSPACE]",
		Short: "Make the job's VM",
		Long: "The argument or --image is the default. A job's own `image:` may name a workspace of\n" +
			"the manifest, or one of the setting runner.images, and nothing else.",
		Example: "  prepare_args = [\"-f\", \"/etc/virtspace/runner.yaml\", \"gitlab\", \"prepare\", \"builder\"]",
		Args:    between(0, 1),
	}
	var machine machineFlags
	machine.addShape(command)
	command.Flags().BoolVar(&machine.warm, "warm", false, "restore the VM from a template, which the first use makes")
	command.Flags().BoolVar(&machine.nested, "nested", false, "require that the guest can use KVM")
	return executorStage(command, a.onGitLabJob(func(ctx context.Context, client *workspace.Client, project string, names []string) error {
		plan, err := a.gitlabBlueprint(&machine, names, os.Getenv("CUSTOM_ENV_CI_JOB_IMAGE"))
		if err != nil {
			return err
		}
		options, err := a.jobOptions(plan, machine.timeout)
		if err != nil {
			return err
		}
		options.Project = project
		job, err := client.StartJob(ctx, plan.manifest, plan.machine, options)
		if err == nil {
			job.Leave()
		}
		return err
	}))
}

// gitlabBlueprint only ever compares the job's wish with names that the administrator wrote.
func (a *app) gitlabBlueprint(flags *machineFlags, names []string, wish string) (blueprint, error) {
	s, err := a.settings()
	if err != nil {
		return blueprint{}, err
	}
	allowed := s.Runner.Images
	manifest, _, err := a.loadManifest()
	if flags.image == "" && err == nil {
		for _, group := range manifest.Workspaces {
			if allowed = append(allowed, group.Name); group.Name == wish {
				return a.blueprintOf(flags, []string{wish})
			}
		}
	}
	listed := slices.Contains(s.Runner.Images, wish)
	if _, statErr := os.Stat(a.manifestPath()); listed && flags.image == "" && len(names) == 0 && statErr != nil && a.chosenFile() == "" {
		flags.image = wish // there is no default to take the rest from
	}
	if wish != "" && !listed && (flags.image != "" || err == nil || len(allowed) > 0) {
		return blueprint{}, buildFailure{fmt.Errorf("this runner does not allow the image %q: leave `image:` out, or use one of: %s", wish, cmp.Or(strings.Join(allowed, ", "), "(none)"))}
	}
	plan, err := a.blueprintOf(flags, names)
	if err == nil && listed {
		plan.machine.Image, err = spec.ParseSource(wish, "/")
	}
	return plan, err
}

// scriptRunner takes the script, which holds the job's secrets, from its standard input.
const scriptRunner = `sh -c 'script=$(mktemp) && cat >"$script" || exit; shell=$(command -v bash || echo sh); "$shell" -l "$script" </dev/null; status=$?; rm -f "$script"; exit $status'`

func (a *app) runGitLabScript(ctx context.Context, client *workspace.Client, project string, args []string) error {
	script, err := os.Open(args[0])
	if err != nil {
		return err
	}
	defer script.Close()
	job, err := client.ResumeJob(ctx, project)
	if err != nil {
		return err
	}
	defer job.Leave()
	connection, err := client.Login(ctx, job.Project, job.Workspace, false)
	if err != nil {
		return err
	}
	defer connection.Close()
	status, err := ssh.Run(ctx, connection, ssh.Command{Line: scriptRunner, Stdin: script, Stdout: a.stdout, Stderr: a.stderr})
	if err != nil || status == 0 {
		return err
	}
	// This lets `allow_failure: exit_codes` see the script's own status.
	if path := os.Getenv("BUILD_EXIT_CODE_FILE"); path != "" {
		return buildFailure{os.WriteFile(path, []byte(strconv.Itoa(status)), 0o600)}
	}
	return buildFailure{}
}
