package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"oakum.io/oakum/agent/internal/export/web"
	"oakum.io/oakum/agent/internal/report/usage"
)

type uiFlags struct {
	target *TargetFlags
	output string
	port   uint16
}

func newUICommand() *cobra.Command {
	var f uiFlags
	command := &cobra.Command{
		Use:   "ui TARGET|FILE",
		Short: "Show leaks and waste in a web page",
		Long: "Show leaks and waste in a web page, served on loopback or saved as one file. TARGET is a process id or\n" +
			"pod/NAME. FILE is a profile saved with 'oakum usage -o', or what a program wrote to $OAKUM_USAGE_FILE.",
		Example: "  oakum ui pod/shop\n  oakum ui shop.usage -o shop.html",
		RunE:    f.run,
	}
	f.target = AddTargetFlags(command)
	command.Flags().StringVarP(&f.output, "output", "o", "", "save the page to `FILE` and serve nothing; - is standard output")
	command.Flags().Uint16Var(&f.port, "port", 0, "the `PORT` to serve on (default any free one)")
	command.MarkFlagsMutuallyExclusive("output", "port")
	return command
}

func (f *uiFlags) run(command *cobra.Command, arguments []string) error {
	argument, given := f.target.argument(arguments)
	if !given {
		return errors.New("ui needs one process id, pod or file, as in 'oakum ui 412' or 'oakum ui shop.usage'")
	}
	if isSameFile(argument, f.output) {
		return fmt.Errorf("the page would overwrite the profile %s; name another file, as in -o page.html", f.output)
	}
	page, err := web.NewPage()
	if err != nil {
		return err
	}
	load := func() (*usage.Profile, error) { return loadUsage(command, f.target, argument, true) }
	profile, err := load()
	if err != nil {
		return err
	}
	PrintNotes(command, profile.Notes...)
	if f.output != "" {
		return WriteFile(command, f.output, 0o666, func(out io.Writer) error { return page.Save(out, profile) })
	}
	if !IsTarget(argument) {
		load = nil
	}
	handler, err := page.Handler(profile, load)
	if err != nil {
		return err
	}
	listener, err := web.Listen(f.port)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	handler, secret := web.BehindSecret(handler)
	fmt.Fprintf(command.OutOrStdout(), "http://%s%s\n", listener.Addr(), secret)
	command.PrintErrln("Open that address in a browser, and keep it to yourself. Ctrl-C stops the server.")
	return web.Serve(ctx, listener, handler)
}

func isSameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
