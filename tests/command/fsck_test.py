"""`arckfs fsck` on a terminal."""

import contextlib
import os
import re

from harness import CommandTest

ERASE_LINE = "\r\033[K"


class Fsck(CommandTest):
    def test_repair_shows_progress_on_a_terminal(self):
        script = "head -c 40M /dev/zero > /arckfs/landmark"
        self.arckfs("run", "--pool", self.make_pool(), "--", "sh", "-c", script)
        self.arckfs("stop", "pool")
        image = self.scratch / "pool"
        image.write_bytes(image.read_bytes().replace(b"landmark", b"land/ark"))

        screen, terminal = os.openpty()
        self.addCleanup(os.close, screen)
        process = self.start("fsck", "pool", "--repair", stderr=terminal)
        os.close(terminal)
        shown = ""
        with contextlib.suppress(OSError):  # EIO, once the command has closed its end
            while part := os.read(screen, 4096):
                shown += part.decode()
        output, _ = self.finish(process, status=1)

        self.assertRegex(output, r"\npool: \d+ problems? repaired; 1 file, ")
        self.assertNotIn("%", output)
        update = r"\r([a-z ]+): (\d+)%\033\[K"
        self.assertEqual(re.sub(update, "", shown), ERASE_LINE)
        self.assertTrue(shown.endswith(ERASE_LINE))
        updates = [(stage, int(percent)) for stage, percent in re.findall(update, shown)]
        for stage in ["repairing files", "rewriting tables"]:
            percents = [percent for name, percent in updates if name == stage]
            self.assertGreater(len(percents), 1, updates)
            self.assertEqual(percents, sorted(set(percents)))
            self.assertLessEqual(percents[-1], 100)
        self.assertEqual((updates[0][0], updates[-1]), ("checking files", ("checking links", 100)))
