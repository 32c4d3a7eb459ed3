package docs

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/internal/cli"
	"github.com/virtspace/virtspace/spec"
)

var (
	yamlBlock   = regexp.MustCompile("(?ms)^```yaml\n(.*?)^```")
	inlineCode  = regexp.MustCompile("`[^`\n]+`")
	commandLine = regexp.MustCompile("(?m)(?:^(?:\\$ )?|`)virtspace ([a-z-][^`#|>\n]*)")
)

func TestManifestsInTheManualAreValid(t *testing.T) {
	_, texts := pages(t)
	checked := 0
	for name, text := range texts {
		for _, block := range yamlBlock.FindAllStringSubmatch(text, -1) {
			if !strings.Contains("\n"+block[1], "\nworkspaces:") {
				continue
			}
			checked++
			_, err := spec.Parse([]byte(block[1]), name)
			mistakes, _ := errors.AsType[spec.Errors](err)
			for _, mistake := range mistakes {
				if !strings.Contains(mistake.Message, "cannot read") { // the reader's own files
					t.Error(mistake)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("no manifest was found")
	}
}

func TestCommandsInTheManualExist(t *testing.T) {
	_, texts := pages(t)
	for name, text := range texts {
		// Outside code, a line may start with the product's name.
		text = strings.Join(append(codeBlock.FindAllString(text, -1), inlineCode.FindAllString(codeBlock.ReplaceAllString(text, ""), -1)...), "\n")
		for _, match := range commandLine.FindAllStringSubmatch(text, -1) {
			line, _, _ := strings.Cut(match[1], " -- ")
			root := cli.Commands()
			root.InitDefaultCompletionCmd()
			command, args, err := root.Find(strings.Fields(line))
			if err != nil {
				t.Errorf("%s: virtspace %s: %v", name, line, err)
				continue
			}
			command.InitDefaultHelpFlag()
			for _, arg := range args {
				if flag, _, _ := strings.Cut(arg, "="); strings.HasPrefix(flag, "--") && flag != "--" && command.Flag(flag[2:]) == nil {
					t.Errorf("%s: %s has no %s", name, command.CommandPath(), flag)
				}
			}
		}
	}
}
