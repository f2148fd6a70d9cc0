package project

import (
	"testing"

	"stoke.dev/stoke/pkg/cli/internal/clitest"
	"stoke.dev/stoke/pkg/internal/testutil"
)

func TestScheduledNodeFileIsAScriptIfItHasNothingToServe(t *testing.T) {
	const job = "const { send } = require('./lib');\r\n// Send the export to accounting.\r\nsend()"
	for name, test := range map[string]struct {
		files clitest.Files
		want  string
	}{
		"a script":                 {clitest.Files{"index.js": job, "lib.js": "exports.send = () => {}"}, "index.js:__main__"},
		"one with a start script":  {clitest.Files{"package.json": `{"scripts": {"start": "node mail.js"}}`, "mail.js": job}, "mail.js:__main__"},
		"one in TypeScript":        {clitest.Files{"index.ts": job}, "index.js:__main__"},
		"a module's handler":       {clitest.Files{"index.js": "\ufeffexport default () => 1"}, ""},
		"a CommonJS handler":       {clitest.Files{"index.js": "module.exports = require('./lib')"}, ""},
		"a server in another file": {clitest.Files{"index.js": "require('./web')", "web.js": "app.listen(3000)"}, ""},
		"a server with no listen":  {clitest.Files{"index.js": "Hapi.server({}).start()"}, ""},
	} {
		for mayBeScript, want := range map[bool]string{true: test.want, false: ""} {
			p := testutil.Must(Open(clitest.Folder(t, test.files), Options{MayBeScript: mayBeScript}))
			testutil.Check(t, name, want, testutil.Must(p.NodeEntry(p.Has)).Handler)
		}
	}
}
