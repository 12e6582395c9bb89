package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/check"
	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/cmd/ratelimitctl/internal/plaintext"
)

func newCheck() *cobra.Command {
	var strict bool
	cmd := &cobra.Command{
		Use:   "check FILE...",
		Short: "Validate the plugin's settings in Kong files, without Kong",
		Long: `Check each instance of rate-limiting-go, rate-limiting-go-preauth and backpressure-go in decK,
DB-less or Kubernetes files. Each file is checked by itself, and "-" is standard input.

An error is something that Kong refuses, or that the plugin cannot run as written. A warning is
something that runs but is probably a slip, such as a route's limit that switches off a global one,
or a consumer's tag that matches no plan. Errors give exit code 1, and with --strict warnings do too.`,
		Example: `  ratelimitctl check kong.yml
  ratelimitctl check --strict --json deck/*.yaml
  kubectl get kongplugins -A -o yaml | ratelimitctl check -`,
		Args:              withUsage(cobra.MinimumNArgs(1)),
		ValidArgsFunction: completeKongFiles,
		RunE: func(cmd *cobra.Command, names []string) error {
			result := struct {
				Valid     bool              `json:"valid"`
				Instances int               `json:"instances"`
				Findings  []finding.Finding `json:"findings"`
			}{Findings: []finding.Finding{}}
			for _, name := range names {
				file, err := openLargeFile(cmd, name)
				if err != nil {
					return err
				}
				file.Env = os.LookupEnv
				findings, instances := check.File(file)
				result.Findings = append(result.Findings, findings...)
				result.Instances += instances
			}
			result.Valid = finding.Count(result.Findings, finding.Error) == 0

			if !wantsJSON(cmd) {
				printFindings(cmd.OutOrStdout(), result.Findings, plural(result.Instances, "instance")+" checked")
			} else if err := printJSON(cmd, result); err != nil {
				return err
			}
			return verdict(result.Findings, strict)
		},
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "exit with 1 on warnings too")
	return cmd
}

// openLargeFile is openKongFile for a command whose memory is mostly the file's trees. They take up to 55 times
// its size, and the garbage collector would otherwise let the heap double from there. A fixed memory limit
// would have it run without pause once a file's configs came near that.
func openLargeFile(cmd *cobra.Command, name string) (*kongfile.File, error) {
	const heapGrowthPercent = 50
	debug.SetGCPercent(heapGrowthPercent)
	return openKongFile(cmd, name)
}

// printFindings lists the findings and ends with a line that adds their counts to summary.
func printFindings(out io.Writer, findings []finding.Finding, summary string) {
	buffered := bufio.NewWriter(out)
	defer buffered.Flush()
	for _, f := range findings {
		f.File = plaintext.Escape(f.File, "")
		f.Field = plaintext.Escape(f.Field, "")
		f.Message = plaintext.Escape(f.Message, "")
		fmt.Fprintln(buffered, plaintext.Escape(f.String(), "\n"))
	}
	fmt.Fprintf(buffered, "%s: %s, %s\n", summary,
		plural(finding.Count(findings, finding.Error), "error"),
		plural(finding.Count(findings, finding.Warning), "warning"))
}

func verdict(findings []finding.Finding, strict bool) error {
	if finding.Count(findings, finding.Error) > 0 || strict && finding.Count(findings, finding.Warning) > 0 {
		return errFindings
	}
	return nil
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
