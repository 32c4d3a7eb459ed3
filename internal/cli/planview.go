package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/virtspace/virtspace/workspace"
)

var actionMarks = map[workspace.Action]struct {
	sign   string
	colour colour
}{
	workspace.ActionCreate:  {"+", green},
	workspace.ActionUpdate:  {"~", yellow},
	workspace.ActionReplace: {"!", red},
	workspace.ActionDelete:  {"-", red},
	workspace.ActionStart:   {">", cyan},
	workspace.ActionRestore: {"<", red},
	workspace.ActionStop:    {"=", cyan},
	workspace.ActionRename:  {"~", yellow},
	workspace.ActionMove:    {">", yellow},
}

var effectMarks = map[workspace.Effect]struct {
	text   string
	colour colour
}{
	workspace.EffectLive:    {"live", green},
	workspace.EffectRestart: {"needs restart", yellow},
	workspace.EffectReplace: {"replaces the disk", red},
}

func printPlan(out io.Writer, plan *workspace.Plan) { printPlanIn(out, plan, paletteFor(out)) }

func printPlanIn(out io.Writer, plan *workspace.Plan, colours palette) {
	for _, step := range plan.Steps {
		mark, verb := actionMarks[step.Action], string(step.Action)
		if step.Restart {
			verb += " and restart"
		}
		heading := fmt.Sprintf("%s %s %s %s", mark.sign, verb, step.Resource, step.Name)
		fmt.Fprintln(out, colours.paint(mark.colour, heading)+colours.paint(faint, parenthesized(step.Detail)))
		for _, change := range step.Changes {
			fmt.Fprintln(out, "    "+changeText(change, colours))
		}
		for _, question := range step.Asks {
			fmt.Fprintln(out, "    "+colours.paint(yellow, question))
		}
		for _, lost := range step.Destroys {
			if lost != step.Name {
				fmt.Fprintln(out, "    "+colours.paint(red, "destroys "+lost))
			}
		}
	}
	for _, note := range plan.Notes {
		fmt.Fprintln(out, "note: "+note)
	}
}

func changeText(change workspace.Change, colours palette) string {
	text := change.Field + ": changed"
	if change.From != "" || change.To != "" {
		text = fmt.Sprintf("%s: %s -> %s", change.Field, cmp.Or(change.From, "(none)"), cmp.Or(change.To, "(none)"))
	}
	mark := effectMarks[change.Effect]
	text += "  " + colours.paint(mark.colour, "["+mark.text+"]")
	switch {
	case change.WaitsFor == "":
	case change.Effect == workspace.EffectReplace:
		text += " left as it is until `up " + change.WaitsFor + "`"
	default:
		text += " pending until `up " + change.WaitsFor + "`"
	}
	return text
}

func yesFlag(command *cobra.Command) *bool {
	return command.Flags().BoolP("yes", "y", false, "go on without asking, also where that destroys data")
}

// review shows a plan, and asks before one that destroys data. empty is said of one without steps.
func (t *terminal) review(ctx context.Context, yes bool, empty string) workspace.Review {
	return func(plan *workspace.Plan) error {
		t.progress.pause()
		if printPlan(t.stderr, plan); len(plan.Steps) == 0 {
			fmt.Fprintln(t.stderr, empty)
		}
		if !plan.NeedsConsent() || yes {
			return nil
		}
		if len(plan.Destroys()) == 0 {
			return t.confirm(ctx, "Go on?")
		}
		return t.confirm(ctx, "Destroy this data?")
	}
}

func (t *terminal) confirm(ctx context.Context, question string) error {
	if _, isTerminal := terminalIn(t.stdin); !isTerminal {
		return errors.New("nothing was changed: this needs confirmation, and there is no terminal to ask on; pass --yes")
	}
	fmt.Fprint(t.stderr, question+" [y/N] ")
	answer := make(chan string, 1)
	go func() {
		text, _ := bufio.NewReader(t.stdin).ReadString('\n') // the end of input is a no
		answer <- strings.ToLower(strings.TrimSpace(text))
	}()
	select {
	case text := <-answer:
		if text != "y" && text != "yes" {
			return errors.New("nothing was changed")
		}
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// errOnlyShown ends a command whose plan was to be shown and no more.
var errOnlyShown = exitError{}

// sweepFlags adds the flags of a command that finds things to remove, and returns its review.
func (t *terminal) sweepFlags(command *cobra.Command, empty string) func(context.Context) workspace.Review {
	yes, asJSON := yesFlag(command), outputFlag(command)
	dryRun := command.Flags().Bool("dry-run", false, "only show what would be removed")
	return func(ctx context.Context) workspace.Review {
		return func(plan *workspace.Plan) error {
			if err := t.showPlan(plan, *asJSON, empty); err != nil {
				return err
			}
			if *dryRun {
				return errOnlyShown
			}
			if *yes || len(plan.Steps) == 0 {
				return nil
			}
			return t.confirm(ctx, "Remove these?")
		}
	}
}

// showPlan prints a plan that is the command's result.
func (t *terminal) showPlan(plan *workspace.Plan, asJSON formatFlag, empty string) error {
	if asJSON {
		return printJSON(t, plan)
	}
	t.progress.pause()
	if printPlan(t.stdout, plan); len(plan.Steps) == 0 {
		fmt.Fprintln(t.stdout, empty)
	}
	return nil
}
