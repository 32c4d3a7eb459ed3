package client

import (
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/plaintext"
)

const (
	maxHostKeys = 8
	// maxText is more than an honest agent ever puts in one field.
	maxText = 2000
)

func clean[T ~string](texts ...*T) {
	for _, text := range texts {
		*text = T(plaintext.Clip(plaintext.Line(string(*text)), maxText))
	}
}

func cleanAll(texts []string) {
	for i := range texts {
		clean(&texts[i])
	}
}

// sanitize leaves nothing that could drive a terminal or break out of a known_hosts line.
func sanitize(response *protocol.Response) {
	clean(&response.Error, &response.Proof)
	if response.Logs != nil {
		clean(&response.Logs.BootID)
		for i := range response.Logs.Lines {
			clean(&response.Logs.Lines[i].Text)
			clean(&response.Logs.Lines[i].Stage)
		}
	}
	status := response.Status
	if status == nil {
		return
	}
	clean(&status.AgentVersion, &status.BootID, &status.InstanceID, &status.SettingsHash, &status.Detail, &status.Hostname)
	clean(&status.Stage)
	cleanAll(status.Warnings)
	status.HostKeys = validKeys(status.HostKeys)
	if failure := status.Failure; failure != nil {
		clean(&failure.Stage)
		clean(&failure.Message)
		cleanAll(failure.Output)
	}
	for i := range status.Interfaces {
		clean(&status.Interfaces[i].Name, &status.Interfaces[i].MAC)
		cleanAll(status.Interfaces[i].Addresses)
	}
	if hardware := status.Hardware; hardware != nil {
		clean(&hardware.CPUModel)
		for i := range hardware.Disks {
			clean(&hardware.Disks[i].Name, &hardware.Disks[i].Serial)
		}
	}
}

func validKeys(lines []string) []string {
	var keys []string
	for _, line := range lines {
		if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil && len(keys) < maxHostKeys {
			keys = append(keys, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))))
		}
	}
	return keys
}
