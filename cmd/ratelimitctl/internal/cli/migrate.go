package cli

import (
	"github.com/spf13/cobra"

	"rate-limiting-go/cmd/ratelimitctl/internal/finding"
	"rate-limiting-go/cmd/ratelimitctl/internal/kongfile"
	"rate-limiting-go/cmd/ratelimitctl/internal/migrate"
)

func newMigrate() *cobra.Command {
	var strict bool
	var opts migrate.Options
	cmd := &cobra.Command{
		Use:   "migrate FILE",
		Short: "Convert Kong's own rate limiters in a file to rate-limiting-go",
		Long: `Print a decK, DB-less or Kubernetes file with Kong's own limiters converted to rate-limiting-go.
It converts rate-limiting, rate-limiting-advanced, response-ratelimiting, service-protection and
ai-rate-limiting-advanced. FILE itself is not changed, and "-" is standard input.

The rest of the file stays the same, byte for byte. Standard error lists what behaves differently
afterwards. If an instance cannot be converted, it is printed as it was, and the exit code is 1.

Counts start at zero. 'ratelimitctl import' carries over those that Kong's bundled limiters keep
in Redis.`,
		Example: `  ratelimitctl migrate kong.yml > kong.new.yml
  ratelimitctl migrate --shadow kong.yml > kong.trial.yml
  deck gateway dump | ratelimitctl migrate - | ratelimitctl check -`,
		Args:              withUsage(cobra.ExactArgs(1)),
		ValidArgsFunction: completeKongFiles,
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := openLargeFile(cmd, args[0])
			if err != nil {
				return err
			}
			findings, converted := migrate.File(file, opts)
			output, err := file.Text()
			if err != nil {
				return err
			}

			err = printMigrated(cmd, file, migrated{Converted: converted, Findings: findings, Output: output})
			if err != nil {
				return err
			}
			return verdict(findings, strict)
		},
	}
	cmd.Flags().BoolVar(&opts.Shadow, "shadow", false,
		"keep each old plugin, and add rate-limiting-go beside it as a dry run")
	cmd.Flags().BoolVar(&strict, "strict", false, "exit with 1 on warnings too")
	return cmd
}

// migrated is the result of migrate.
type migrated struct {
	Converted int               `json:"converted"`
	Findings  []finding.Finding `json:"findings"`
	Output    string            `json:"output"`
}

func printMigrated(cmd *cobra.Command, file *kongfile.File, result migrated) error {
	if wantsJSON(cmd) {
		return printJSON(cmd, result)
	}
	err := file.Write(cmd.OutOrStdout(), result.Output)
	if err != nil {
		return err
	}
	printFindings(cmd.ErrOrStderr(), result.Findings, plural(result.Converted, "instance")+" converted")
	return nil
}
