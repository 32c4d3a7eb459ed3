package protocol

import "time"

const (
	// FreezeLimit is when the agent thaws the file systems by itself, so that a client's death cannot leave them frozen.
	FreezeLimit = 15 * time.Second
	// ShellChunk is the most that one message carries of a shell's input or output.
	ShellChunk = 2 << 10
	// ShellPatience is when a shell that nobody asks after is hung up on.
	ShellPatience = time.Minute
)

// ShellInput is what the host has for a root shell. Bytes are counted from the session's start, so that any may be sent twice.
type ShellInput struct {
	// BootID keeps a request that outlasts a reboot from running its command again.
	BootID string `json:"boot_id"`
	// Command is empty for a login shell. Terminal is its TERM, and empty for pipes.
	Command  []string `json:"command,omitempty"`
	Terminal string   `json:"terminal,omitempty"`
	Rows     uint16   `json:"rows,omitempty"`
	Columns  uint16   `json:"columns,omitempty"`
	// Started says that the agent has answered for this session before.
	Started bool `json:"started,omitempty"`

	Offset uint64 `json:"offset,omitempty"`
	Data   []byte `json:"data,omitempty"`
	// End says that no input follows Data, and HangUp that the client is leaving.
	End    bool `json:"end,omitempty"`
	HangUp bool `json:"hang_up,omitempty"`
}

// ShellOutput is the next piece that a shell has written.
type ShellOutput struct {
	// Taken is how much of the input the agent has.
	Taken  uint64 `json:"taken"`
	Data   []byte `json:"data,omitempty"`
	Stderr bool   `json:"stderr,omitempty"`
	// Exited says that no output follows.
	Exited bool `json:"exited,omitempty"`
	Status int  `json:"status,omitempty"`
}
