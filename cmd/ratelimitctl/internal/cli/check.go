package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/check"
	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
)

func newCheck() *cobra.Command {
	var strict bool
	cmd := &cobra.Command{
		Use:   "check FILE...",
		Short: "Validate the plugin's settings in Kong files, without Kong",
		Long: `Validate every rate-limiting-go and backpressure-go instance in decK, DB-less or Kubernetes
files by the schema that Kong gets, and by the few rules that Kong cannot apply. Each file is
judged alone, and "-" is standard input.

It also warns of counting per node, of a consumer limit with no authentication, and of instances
that share a namespace but disagree. Only errors give exit code 1, unless --strict is set.`,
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
				file, err := openKongFile(cmd, name)
				if err != nil {
					return err
				}
				file.Env = os.LookupEnv
				findings, instances := check.File(file)
				result.Findings, result.Instances = append(result.Findings, findings...), result.Instances+instances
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

// printFindings lists the findings and ends with a line that adds their counts to summary.
func printFindings(out io.Writer, findings []finding.Finding, summary string) {
	for _, f := range findings {
		f.File, f.Field, f.Message = escape(f.File, ""), escape(f.Field, ""), escape(f.Message, "")
		fmt.Fprintln(out, escape(f.String(), "\n"))
	}
	fmt.Fprintf(out, "%s: %s, %s\n", summary,
		plural(finding.Count(findings, finding.Error), "error"), plural(finding.Count(findings, finding.Warning), "warning"))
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
