//go:build linux

package guest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
)

const (
	sudoersFile = "/etc/sudoers.d/90-virtspace"
	doasFile    = "/etc/doas.d/90-virtspace.conf"
)

type account struct {
	owner
	name, home string
}

// accounts includes the files in which CoreOS and Flatcar keep their image's users.
func (m *machine) accounts() []account {
	var accounts []account
	for _, file := range []string{"/etc/passwd", "/usr/lib/passwd", "/usr/share/baselayout/passwd"} {
		for line := range strings.Lines(m.text(file)) {
			fields := strings.Split(line, ":")
			if len(fields) != 7 {
				continue
			}
			uid, uidErr := strconv.Atoi(fields[2])
			gid, gidErr := strconv.Atoi(fields[3])
			if uidErr == nil && gidErr == nil && path.IsAbs(fields[5]) {
				accounts = append(accounts, account{owner{uid, gid}, fields[0], fields[5]})
			}
		}
	}
	return accounts
}

func (m *machine) account(name string) (account, bool) {
	for _, account := range m.accounts() {
		if account.name == name {
			return account, true
		}
	}
	return account{}, false
}

// validUserName keeps a name plain text in argv, sudoers and doas.conf.
func validUserName(name string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
	return name != "" && len(name) <= 32 && strings.Contains(letters, name[:1]) && strings.Trim(name, letters+"0123456789.-") == ""
}

// ensureAccount leaves a user with a home, whom sshd lets in and who can become root.
func (m *machine) ensureAccount(name string) error {
	if !validUserName(name) {
		return errors.New("the name is not valid: use letters, digits, _, . and -")
	}
	if _, ok := m.account(name); !ok {
		if err := m.addUser(name); err != nil {
			return err
		}
	}
	user, ok := m.account(name)
	if !ok {
		return errors.New("it is not in /etc/passwd after being added")
	}
	if !m.exists(user.home) {
		if err := errors.Join(os.MkdirAll(m.path(user.home), 0o755), os.Chown(m.path(user.home), user.uid, user.gid)); err != nil {
			return err
		}
		m.relabel(user.home)
	}
	if err := m.unlock(name); err != nil {
		return err
	}
	if name == "root" {
		return m.revokeRoot()
	}
	return m.grantRoot(name)
}

func (m *machine) addUser(name string) error {
	shell := "/bin/sh"
	if m.exists("/bin/bash") {
		shell = "/bin/bash"
	}
	// Both tools refuse to make a group that exists, such as Debian's "staff".
	groupExists := strings.Contains("\n"+m.text("/etc/group"), "\n"+name+":")
	tool, args, groupFlag := "useradd", []string{"-m", "-s", shell}, "-g"
	if m.findTool(tool) == "" {
		tool, args, groupFlag = "adduser", []string{"-D", "-s", shell}, "-G" // busybox
	}
	if m.findTool(tool) == "" {
		return errors.New("the image has neither useradd nor adduser: set `user` to one that it has")
	}
	if groupExists {
		args = append(args, groupFlag, name)
	}
	return m.runTool(tool, append(args, name)...)
}

// unlock turns the "!" that starts a locked password into "*". No password
// matches either, but sshd without PAM refuses keys too for the first. Writing
// one byte in place is atomic, and keeps the file's mode and label.
func (m *machine) unlock(name string) error {
	shadow, err := os.ReadFile(m.path("/etc/shadow"))
	locked := []byte("\n" + name + ":!")
	if errors.Is(err, fs.ErrNotExist) || err == nil && !bytes.Contains(append([]byte("\n"), shadow...), locked) {
		return nil
	}
	file, err := os.OpenFile(m.path("/etc/shadow"), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if shadow, err = io.ReadAll(file); err != nil { // again: it may have been replaced since
		return err
	}
	before, after, found := bytes.Cut(append([]byte("\n"), shadow...), locked)
	if !found || bytes.HasPrefix(after, []byte("$")) && m.exists("/etc/pam.d/sshd") { // keep `passwd -u` working
		return nil
	}
	_, err = file.WriteAt([]byte("*"), int64(len(before)+len(name+":")))
	return errors.Join(err, file.Sync())
}

func (m *machine) grantRoot(name string) error {
	file, rule := sudoersFile, name+" ALL=(ALL) NOPASSWD:ALL\n"
	if name != strings.ToLower(name) { // could pass for an alias
		rule = strconv.Quote(name) + strings.TrimPrefix(rule, name)
	}
	// Where there is neither, the rule waits for a startup script that installs sudo.
	if m.findTool("sudo") == "" && m.findTool("doas") != "" || m.exists("/etc/doas.d") && !m.exists("/etc/sudoers") {
		file, rule = doasFile, "permit nopass "+name+"\n"
	}
	if err := os.MkdirAll(m.path(path.Dir(file)), 0o750); err != nil {
		return fmt.Errorf("cannot allow sudo: %w", err)
	}
	changed, err := m.writeFile(file, []byte(rule), 0o440, agentOwner())
	if changed {
		m.relabel(file)
	}
	return err
}

func (m *machine) revokeRoot() error {
	for _, file := range []string{sudoersFile, doasFile} {
		if m.exists(file) {
			if err := os.Remove(m.path(file)); err != nil {
				return err
			}
		}
	}
	return nil
}
