package server

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"rate-limiting-go/limiter/keytable"
	"rate-limiting-go/limiter/redisstore"
)

// Options say how to serve.
type Options struct {
	Socket        string
	SocketMode    fs.FileMode
	MetricsListen string
	MaxKeys       int
	MaxHeld       int
	KeyPrefix     string

	launch *launch // nil unless the bridge runs the server
}

// flags are a server's command line.
type flags struct {
	Options
	dump, version bool
}

// parseFlags reads the flags of the named plugin's server. It exits if it cannot, or after -help.
func parseFlags(name string, args []string) (flags, error) {
	f := flags{Options: Options{SocketMode: 0o660}}
	parseMode := func(octal string) error {
		mode, err := strconv.ParseUint(octal, 8, 9)
		f.SocketMode = fs.FileMode(mode)
		return err
	}

	set := flag.NewFlagSet(name, flag.ExitOnError)
	set.BoolVar(&f.dump, "dump", false, "print the plugin's schema for Kong, and exit")
	set.BoolVar(&f.version, "version", false, "print the version, and exit")
	prefix := set.String("kong-prefix", "/usr/local/kong", "Kong's prefix `directory`")
	set.StringVar(&f.Socket, "socket", "", "the `path` to listen on (default <kong-prefix>/"+name+".socket)")
	set.Func("socket-mode",
		"the socket's permissions, in `octal`; Kong's workers must be able to write to it (default 0660)", parseMode)
	set.StringVar(&f.MetricsListen, "metrics-listen", "", "serve /metrics, /healthz and /readyz on this `host:port`")
	set.IntVar(&f.MaxKeys, "max-keys", keytable.DefaultMax, "the most keys to hold in memory")
	set.IntVar(&f.MaxHeld, "max-held", 2000,
		"the most requests to hold in queues at once; one namespace gets at most half")
	set.StringVar(&f.KeyPrefix, "key-prefix", redisstore.DefaultPrefix, "the `text` that every Redis key starts with")
	_ = set.Parse(args) // it exits on an error

	if f.Socket == "" {
		f.Socket = filepath.Join(*prefix, name+".socket")
	}
	if set.NArg() > 0 {
		return f, unexpectedArgument(set.Arg(0))
	}
	return f, f.check()
}

func unexpectedArgument(arg string) error {
	return fmt.Errorf("unexpected argument %q; see -help", arg)
}

func (o Options) check() error {
	switch {
	case o.MaxKeys < 1 || o.MaxKeys > 1<<30:
		return errors.New("-max-keys must be from 1 to 1073741824")
	case o.MaxHeld < 0:
		return errors.New("-max-held must not be negative")
	case o.KeyPrefix == "" || strings.ContainsAny(o.KeyPrefix, "{}"):
		return errors.New("-key-prefix must not be empty or contain braces, which Redis Cluster reads as a hash tag")
	}
	return nil
}
