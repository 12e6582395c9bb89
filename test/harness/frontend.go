package harness

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// A FrontEnd is the way in which a gateway reaches the plugin servers.
type FrontEnd string

// The front ends, spelled as in the variable FRONT_END.
const (
	Bridge FrontEnd = "bridge" // the Lua plugins of kong/lua
	PDK    FrontEnd = "pdk"    // Kong's own protocol for external plugins
)

// preauthName is the limiter's second name, which only the bridge has.
const preauthName = limiterName + "-preauth"

// SelectedFrontEnd returns the front end of every node that does not ask for another. On Compose,
// which has one node of each kind, it returns "".
func SelectedFrontEnd() FrontEnd { return Selected().defaultFrontEnd() }

func (g Gateway) defaultFrontEnd() FrontEnd {
	switch g {
	case Kong:
		return cmp.Or(FrontEnd(os.Getenv("FRONT_END")), Bridge)
	case Compose:
		return ""
	default:
		return PDK // the stand-in runs no Lua
	}
}

// frontEndOf returns the front end with which a node starts.
func (s *Stack) frontEndOf(node int) (FrontEnd, error) {
	switch f := cmp.Or(ofNode(s.opts.FrontEnds, node), s.Gateway.defaultFrontEnd()); {
	case f != Bridge && f != PDK:
		return "", fmt.Errorf("the front end is %q: use bridge or pdk", f)
	case f == Bridge && s.Gateway != Kong:
		return "", errors.New("the bridge needs real Kong")
	default:
		return f, nil
	}
}

// LuaDir returns the stack's copy of kong/lua. Kong's workers may run as a user who cannot read
// the original.
func (s *Stack) LuaDir() string { return filepath.Join(s.Dir, "lua") }

// installBinary builds one of this tree's servers and returns its path. It also links to it from beside
// [Stack.LuaDir], which is where the bridge looks for it.
func (s *Stack) installBinary(name string) (string, error) {
	path, err := Build("cmd/" + name)
	if err != nil {
		return "", err
	}
	err = os.Symlink(path, filepath.Join(s.Dir, name))
	if errors.Is(err, os.ErrExist) { // another node has made it
		return path, nil
	}
	return path, err
}

func (s *Stack) copyBridge() error {
	root, err := Root()
	if err != nil {
		return err
	}
	return os.CopyFS(s.LuaDir(), os.DirFS(filepath.Join(root, "kong", "lua")))
}
