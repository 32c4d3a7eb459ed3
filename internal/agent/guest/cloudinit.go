//go:build linux

package guest

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

const (
	cloudInitRunDir = "/run/cloud-init"
	// cloudInitDataDir has the files that status.json and result.json link to.
	cloudInitDataDir = "/var/lib/cloud/data"
	cloudInitOutput  = "/var/log/cloud-init-output.log"
	cloudInitLog     = "/var/log/cloud-init.log"

	// cloudInitBanner starts each boot's part of both logs.
	cloudInitBanner = "running 'init-local'"
	logWindow       = 256 << 10
)

// cloudInitReport is what cloud-init's files say about this boot.
type cloudInitReport struct {
	stage            string
	finished         bool
	errors, warnings []string
}

type cloudInitStage struct {
	Errors      []string            `json:"errors"`
	Recoverable map[string][]string `json:"recoverable_errors"` // by log level; since 23.4
}

func (m *machine) cloudInitRuns() bool {
	return m.exists(cloudInitRunDir+"/status.json") || m.exists(cloudInitRunDir) && !m.cloudInitDisabled()
}

func (m *machine) cloudInitDisabled() bool {
	return m.exists("/etc/cloud/cloud-init.disabled") || m.exists(cloudInitRunDir+"/disabled") ||
		slices.Contains(strings.Fields(m.text("/proc/cmdline")), "cloud-init=disabled") ||
		// The generator of 22.4 leaves no mark when it decides against.
		m.exists(cloudInitRunDir+"/cloud-init-generator.log") && !m.exists(cloudInitRunDir+"/enabled")
}

// readCloudInit takes a file that is missing or half written for one that says nothing yet.
func (m *machine) readCloudInit() cloudInitReport {
	var result struct {
		V1 *cloudInitStage `json:"v1"`
	}
	var status struct {
		V1 struct {
			Stage   string         `json:"stage"`
			Local   cloudInitStage `json:"init-local"`
			Network cloudInitStage `json:"init"`
			Init    cloudInitStage `json:"modules-init"`
			Config  cloudInitStage `json:"modules-config"`
			Final   cloudInitStage `json:"modules-final"`
		} `json:"v1"`
	}
	// The result is written last, so it is read first.
	_ = json.Unmarshal([]byte(m.text(cloudInitRunDir+"/result.json")), &result)
	_ = json.Unmarshal([]byte(m.text(cloudInitRunDir+"/status.json")), &status)

	report := cloudInitReport{stage: status.V1.Stage, finished: result.V1 != nil}
	stages := []cloudInitStage{status.V1.Local, status.V1.Network, status.V1.Init, status.V1.Config, status.V1.Final}
	if result.V1 != nil {
		stages = append(stages, *result.V1)
	}
	for _, stage := range stages {
		for _, message := range stage.Errors {
			report.errors = appendNew(report.errors, message)
		}
		for _, level := range slices.Backward(slices.Sorted(maps.Keys(stage.Recoverable))) { // DEPRECATED after the rest
			for _, message := range stage.Recoverable[level] {
				report.warnings = appendNew(report.warnings, "cloud-init: "+message)
			}
		}
	}
	// User-data that disables cloud-init also keeps its remaining stages from starting.
	if !report.finished && report.stage == "" && m.cloudInitDisabled() {
		report.finished = true
	}
	return report
}

func appendNew(list []string, item string) []string {
	if len(list) >= maxWarnings || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// thisBootOffset finds this boot's part of a cloud-init log, or at least its end.
func (m *machine) thisBootOffset(name string) int64 {
	start := max(0, m.size(name)-logWindow)
	window := m.readFrom(name, start, logWindow)
	if banner := bytes.LastIndex(window, []byte(cloudInitBanner)); banner >= 0 {
		return start + int64(bytes.LastIndexByte(window[:banner], '\n')+1)
	}
	return start
}

func (m *machine) cloudInitLogged(text string) bool {
	return bytes.Contains(m.readFrom(cloudInitLog, m.thisBootOffset(cloudInitLog), logWindow), []byte(text))
}

// cloudInitRebooting is true once package_reboot_if_required has asked for a
// reboot, after which cloud-init goes on where it stopped.
func (m *machine) cloudInitRebooting() bool {
	if !m.exists("/run/reboot-required") && !m.exists("/run/reboot-needed") {
		return false
	}
	// Packages leave those marks whether or not cloud-init acts on them.
	return !m.exists(cloudInitLog) ||
		m.cloudInitLogged("Rebooting after upgrade or install") && !m.cloudInitLogged("Requested reboot did not happen")
}

// cloudInitSignalled matters as newer versions write a result without errors when they are terminated.
func (m *machine) cloudInitSignalled() bool {
	return m.cloudInitLogged("Received signal SIGTERM resulting in exit")
}
