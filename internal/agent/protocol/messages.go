// Package protocol is what host and agent share: the messages on the virtio
// console, their framing, and the format of the settings volume.
package protocol

// Version is that of the messages. Each side refuses a newer one.
const Version = 1

// Serials by which the guest finds its virtio disks.
const (
	SerialRoot     = "vs-root"
	SerialSeed     = "vs-seed"
	SerialTools    = "vs-tools"
	SerialSettings = "vs-settings"
)

// Op is what a request asks for. Every op may be sent twice without harm,
// since a client repeats a request whose answer was lost.
type Op string

// The ops. All but OpPing, OpLogs and OpShell answer with a Status.
const (
	OpPing Op = "ping"
	// OpStatus answers once the revision differs from Request.Revision, or
	// after Request.WaitMillis.
	OpStatus Op = "status"
	// OpLogs answers with the lines from Request.Cursor on, waiting up to
	// Request.WaitMillis when there are none.
	OpLogs Op = "logs"
	// OpSync rereads the settings volume and looks for disks that grew. If
	// that means work, the answer's stage is already no longer StageReady.
	OpSync Op = "sync"
	// OpAuthorize lets Request.PublicKey log in, now and after reboots.
	OpAuthorize Op = "authorize"
	// OpSetClock sets the guest's clock to Request.UnixMillis.
	OpSetClock Op = "set-clock"
	// OpAccept forgives a failed or interrupted first boot, and carries on.
	OpAccept Op = "accept"
	// OpDeliver brings Request.Part of new settings to a guest that has no
	// settings volume. The last part acts as OpSync does.
	OpDeliver Op = "deliver"
	// OpFreeze writes the file systems out, and holds back all writes until OpThaw with the same
	// Request.Session, or for FreezeLimit. OpThaw fails if that has passed.
	OpFreeze Op = "freeze"
	OpThaw   Op = "thaw"
	// OpShell starts Request.Session, gives it Request.Shell, and answers with its
	// output from Request.Cursor on, waiting up to Request.WaitMillis when there is none.
	OpShell Op = "shell"
)

// Request goes from host to agent.
type Request struct {
	Version    int    `json:"v"`
	ID         string `json:"id"`
	Op         Op     `json:"op"`
	Revision   uint64 `json:"revision,omitempty"`
	Cursor     uint64 `json:"cursor,omitempty"`
	WaitMillis int    `json:"wait_ms,omitempty"`
	PublicKey  string `json:"public_key,omitempty"`
	UnixMillis int64  `json:"unix_ms,omitempty"`
	Part       *Part  `json:"part,omitempty"`
	// Session is a random name for one freeze or shell.
	Session string      `json:"session,omitempty"`
	Shell   *ShellInput `json:"shell,omitempty"`
	// Challenge asks for a Proof with the Status.
	Challenge string `json:"challenge,omitempty"`
	// Quiet asks for Status.QuietMillis.
	Quiet bool `json:"quiet,omitempty"`
}

// Response answers the request whose ID is in ReplyTo.
type Response struct {
	Version int          `json:"v"`
	ReplyTo string       `json:"reply_to"`
	Error   string       `json:"error,omitempty"`
	Status  *Status      `json:"status,omitempty"`
	Logs    *Logs        `json:"logs,omitempty"`
	Shell   *ShellOutput `json:"shell,omitempty"`
	// Proof answers Request.Challenge, if the agent holds a token.
	Proof string `json:"proof,omitempty"`
}

// Stage is how far this boot has come.
type Stage string

// The stages, in order.
const (
	StageSettings      Stage = "settings"
	StageDisk          Stage = "disk" // only as a Failure's: the root is full or read-only
	StageCloudInit     Stage = "cloud-init"
	StageSetup         Stage = "setup" // login, mounts, file system growth
	StageStartupScript Stage = "startup-script"
	StageProbes        Stage = "probes"
	StageReady         Stage = "ready"
	// StageUnhealthy is a guest that was ready, and whose probes now fail.
	StageUnhealthy Stage = "unhealthy"
	StageFailed    Stage = "failed"
	// StageSealed follows StageSettings when Settings.Seal is set.
	StageSealed Stage = "sealed"
	// StageTemplate follows StageSetup when Settings.Template is set: the guest is fit to be saved.
	StageTemplate Stage = "template"
	// StageIdentity is a restored template's first stage; StageSetup follows.
	StageIdentity Stage = "identity"
	// StageStopping is a guest that is shutting down or rebooting.
	StageStopping Stage = "stopping"
)

// Status is the agent's account of this boot.
type Status struct {
	AgentVersion string `json:"agent_version"`
	BootID       string `json:"boot_id"`
	// Revision is never zero, and changes whenever Stage or Detail does.
	Revision     uint64 `json:"revision"`
	InstanceID   string `json:"instance_id"`
	SettingsHash string `json:"settings_hash"`
	Stage        Stage  `json:"stage"`
	// Detail is one line, such as the probe that does not pass yet, and why.
	Detail   string   `json:"detail,omitempty"`
	Failure  *Failure `json:"failure,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	Hostname string   `json:"hostname,omitempty"`
	// HostKeys are the SSH server's, as "TYPE BASE64".
	HostKeys   []string    `json:"host_keys,omitempty"`
	Interfaces []Interface `json:"interfaces,omitempty"`
	// Hardware is reported by a live system only.
	Hardware *Hardware `json:"hardware,omitempty"`
	// UsedBytes is set in StageSealed: what the mounted file systems of the disk hold. Older agents leave it out.
	UsedBytes uint64 `json:"used_bytes,omitempty"`
	// QuietMillis is the time since the guest last had a connection from outside or input on a
	// terminal, up to the minute that it can tell. Older agents leave it out.
	QuietMillis *int64 `json:"quiet_ms,omitempty"`
}

// Failure is set in StageFailed.
type Failure struct {
	Stage   Stage  `json:"stage"`
	Message string `json:"message"`
	// Output is the last lines that the failed stage printed.
	Output []string `json:"output,omitempty"`
	// FirstBoot marks a failure that is remembered until OpAccept.
	FirstBoot bool `json:"first_boot,omitempty"`
}

// Interface is a network card of the guest, or a VLAN or bridge on top of one.
type Interface struct {
	Name string `json:"name"`
	MAC  string `json:"mac"`
	// Addresses are in CIDR form, without link-local ones.
	Addresses []string `json:"addresses,omitempty"`
}

// Hardware is what a live system found.
type Hardware struct {
	CPUs        int         `json:"cpus"`
	CPUModel    string      `json:"cpu_model,omitempty"`
	MemoryBytes uint64      `json:"memory_bytes"`
	Disks       []BlockDisk `json:"disks"`
}

// BlockDisk is a writable disk of the guest.
type BlockDisk struct {
	Name      string `json:"name"`
	Serial    string `json:"serial,omitempty"`
	SizeBytes uint64 `json:"size_bytes"`
}

// Logs is a page of this boot's log.
type Logs struct {
	BootID string    `json:"boot_id"`
	Lines  []LogLine `json:"lines,omitempty"`
	// Next is the cursor to ask with next, and End the one past the newest line.
	Next uint64 `json:"next"`
	End  uint64 `json:"end"`
	// Dropped counts the lines after the cursor that the agent no longer holds.
	Dropped uint64 `json:"dropped,omitempty"`
}

// LogLine is a line of output, or the agent's own remark on a stage.
type LogLine struct {
	UnixMillis int64  `json:"t"`
	Stage      Stage  `json:"stage"`
	Text       string `json:"text"`
}
