package doctor

import (
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// An account is whom a process runs as, in numeric ids.
type account struct {
	uid  string
	gids []string
}

// access checks the socket's mode and owner, and the directories above it, against Kong's workers.
func access(s Server, info fs.FileInfo, node Node) Result {
	const (
		check         = "socket access"
		write, search = 0o2, 0o1
	)
	worker, known := workerOf(node)
	switch {
	case s.WorkerUser != "":
		var err error
		worker, err = lookUp(s.WorkerUser)
		if err != nil {
			return failed(check, err.Error(), "pass a user of this machine as --kong-user")
		}
	case !known && info.Mode()&write != 0:
		return ok(check, "%s: open to any user", describe(info))
	case !known:
		return warning(check, describe(info)+": cannot tell whom Kong's workers run as",
			"the workers must run as that user or in that group; pass their user as --kong-user to have this checked")
	}

	name := userName(worker.uid)
	if !worker.may(write, info) {
		return failed(
			check,
			fmt.Sprintf(
				"%s: closed to Kong's workers, which run as %s, so %s",
				describe(info),
				name,
				node.withoutServer(s.Name),
			),
			"run "+s.Name+" as "+name+" or with that user's group, or give it -socket-mode 0666",
		)
	}
	for dir, _ := filepath.Abs(s.Socket); dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		if info, err := os.Stat(dir); err == nil && !worker.may(search, info) {
			return failed(check,
				fmt.Sprintf("%s has %s: closed to Kong's workers, which run as %s", dir, describe(info), name),
				"let them into that directory, or put the socket elsewhere with -socket")
		}
	}
	return ok(check, "%s: open to Kong's workers, which run as %s", describe(info), name)
}

// may reports whether the account has a permission, given as its bit for others.
func (a account) may(permission fs.FileMode, info fs.FileInfo) bool {
	switch uid, gid := owner(info); {
	case a.uid == "0":
		return true
	case a.uid == uid:
		permission <<= 6
	case slices.Contains(a.gids, gid):
		permission <<= 3
	}
	return info.Mode()&permission != 0
}

func lookUp(name string) (account, error) {
	u, err := user.Lookup(name)
	if err != nil {
		return account{}, err
	}
	gids, err := u.GroupIds()
	return account{u.Uid, gids}, err
}

// workerOf returns the account of the node's workers, if they are processes that can be seen from here.
func workerOf(node Node) (account, bool) {
	if hostname, _ := os.Hostname(); hostname != node.Hostname || len(node.PIDs.Workers) == 0 {
		return account{}, false
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", node.PIDs.Workers[0])) // unreadable is unknown
	fields := map[string][]string{}
	for line := range strings.Lines(string(status)) {
		name, values, _ := strings.Cut(line, ":")
		fields[name] = strings.Fields(values)
	}
	const filesystemID = 3 // after the real, effective and saved ones
	if !slices.Contains(fields["Name"], "nginx") || len(fields["Uid"]) <= filesystemID ||
		len(fields["Gid"]) <= filesystemID {
		return account{}, false
	}
	return account{fields["Uid"][filesystemID], append(fields["Groups"], fields["Gid"][filesystemID])}, true
}

func owner(info fs.FileInfo) (uid, gid string) {
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(stat.Uid), fmt.Sprint(stat.Gid)
}

func describe(info fs.FileInfo) string {
	uid, group := owner(info)
	if g, err := user.LookupGroupId(group); err == nil {
		group = g.Name
	}
	return fmt.Sprintf("mode %04o, owner %s:%s", info.Mode().Perm(), userName(uid), group)
}

func userName(uid string) string {
	if u, err := user.LookupId(uid); err == nil {
		return u.Username
	}
	return uid
}
