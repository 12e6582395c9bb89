// Package cli is ratelimitctl's command line: a file for each command, which reads flags and
// prints results. The work itself is done in the packages beside this one.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/gateway"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/cmd/ratelimitctl/internal/plaintext"
	"rate-limiting-go/plugin/fields"
	"rate-limiting-go/plugin/ratelimit/config"
	"rate-limiting-go/plugin/server"
)

// The exit codes.
const (
	exitOK       = 0
	exitFindings = 1 // the command ran and found something wrong
	exitTrouble  = 2 // it could not do, or could not find out, all that was asked
)

// errFindings ends a command that has printed what it found wrong. Any other error is printed and
// gives exitTrouble.
var errFindings = errors.New("found problems")

// errIncomplete ends a command that has printed what it could not do or find out.
var errIncomplete = errors.New("did only a part")

// incompleteIf returns errIncomplete if anything was left undone.
func incompleteIf(undone []string) error {
	if len(undone) > 0 {
		return errIncomplete
	}
	return nil
}

// urlLogin finds the login of a URL that an error quotes, as one does that was put in the wrong place.
var urlLogin = regexp.MustCompile(`://\S*:\S*@`)

// Run runs one command line and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	if len(args) == 1 && args[0] == "-version" { // as the plugin servers spell it
		args = []string{"--version"}
	}
	root := newRoot()
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return exitOK
	case errors.Is(err, errFindings):
		return exitFindings
	case errors.Is(err, errIncomplete):
		return exitTrouble
	default:
		fmt.Fprintln(stderr, "ratelimitctl:",
			plaintext.Escape(urlLogin.ReplaceAllString(err.Error(), "://xxxxx@"), "\n\t"))
		return exitTrouble
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "ratelimitctl",
		Short: "Operate the rate-limiting-go plugin for Kong",
		Long: `Operate the rate-limiting-go plugin for Kong.

The exit code is 0 if all is well, 1 if the command found a problem, and 2 if it could not do, or
could not find out, all that was asked.`,
		Example: `  ratelimitctl migrate kong.yml > kong.new.yml
  ratelimitctl check kong.new.yml
  ratelimitctl replay --file kong.new.yml kong.log
  ratelimitctl inspect alice --file kong.new.yml
  ratelimitctl usage --period 2026-11 --csv --admin http://127.0.0.1:8001 > november.csv
  source <(ratelimitctl completion bash)`,
		Version:       server.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().Bool("json", false, "print the result as JSON")
	root.SetFlagErrorFunc(usageError)
	root.AddCommand(
		newMigrate(),
		newImport(),
		newCheck(),
		newInspect(),
		newReset(),
		newGrant(),
		newBan(),
		newUnban(),
		newBans(),
		newUsage(),
		newTop(),
		newNodes(),
		newServe(),
		newReplay(),
		newDoctor(),
	)
	return root
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nUsage: %s\nRun '%s --help' for more", err, cmd.UseLine(), cmd.CommandPath())
}

// withUsage makes a rule for a command's arguments show the usage when it fails.
func withUsage(rule cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := rule(cmd, args); err != nil {
			return usageError(cmd, err)
		}
		return nil
	}
}

// wantsJSON reports whether --json was given.
func wantsJSON(cmd *cobra.Command) bool {
	on, _ := cmd.Flags().GetBool("json")
	return on
}

// openKongFile reads the named Kong file, or standard input for "-".
func openKongFile(cmd *cobra.Command, name string) (*kongfile.File, error) {
	if name == "-" {
		return kongfile.Read("stdin", cmd.InOrStdin())
	}
	return kongfile.Open(name)
}

// loadGateway is openKongFile for a command that needs the rate limiter's settings.
func loadGateway(cmd *cobra.Command, name string) (*kongfile.File, *gateway.Gateway, error) {
	file, err := openKongFile(cmd, name)
	if err != nil {
		return nil, nil, err
	}
	file.Env = os.LookupEnv
	kong, err := gateway.Read(file, os.Getenv(fields.RedisURLEnv))
	if err != nil {
		return nil, nil, err
	}
	return file, kong, requireInstances(kong)
}

func requireInstances(kong *gateway.Gateway) error {
	if len(kong.Instances) > 0 {
		return nil
	}
	return fmt.Errorf("%s has no enabled instance of %s; 'ratelimitctl migrate' converts those of Kong's own limiters",
		kong.Source, config.Name)
}

// completeKongFiles has the shell offer the files that may be Kong's.
func completeKongFiles(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return []string{"yml", "yaml", "json"}, cobra.ShellCompDirectiveFilterFileExt
}
