"""The part of the window's tour for the timesheet, the staff list and the people on machines."""

import re

from punchlog.adapters.simulators.zkteco.terminal import terminal_of


class StaffTour:
    """`machines` are the office's simulated ones, of which the first two are used."""

    def __init__(self, watch, office, machines):
        self.watch, self.browser, self.office = watch, watch.browser, office
        self.first, self.second, *_ = machines

    def run(self):
        self._rules()
        self._reports()
        self._shared_numbers()
        self._corrections()
        self._person_on_machines()
        self._people_of_a_machine()
        self._staff_list()
        self.browser.open("/shifts")
        self.watch.form("remove all rules", "Yes, remove all rules", "Removed the attendance rules")

    def _open_person(self, number):
        return self.browser.open(self.browser.open("/people", q=number).link("person="))

    def _rules(self):
        form, saved = self.watch.form, "Saved the attendance rules"
        self.watch.page("shifts and holidays", "/shifts", "Weekly offs")
        form("  add a shift", "Add the shift", saved, name="Day", start="09:00", end="17:00")
        form("  save the weekly offs", "Save the weekly offs", saved, Sun="on")
        form("  add a holiday", "Add the holiday", saved, holiday="2026-12-25")
        form("  remove it", "Remove", saved)
        form("  save how hours count", "Save the hours", saved, hours="paired")

    def _reports(self):
        page, month = self.watch.page, self.office.day(-15)[:7]
        page("a month's report, with shifts", "/report", "<table", month=month)
        page("  as CSV", "/report.csv", "Name", month=month)
        for view in ("muster", "days"):
            page(f"  its {view}", "/report", "<table", view=view, month=month)
        page("  its exceptions", "/report", "Exceptions", view="exceptions", month=month)
        person = page("people", "/people", "<table").link("person=").rpartition("=")[2]
        page("a person", "/person", "Staff number", person=person)
        page("a person's days", "/days", "<table", person=person, month=month)
        page("a day", "/day", "<table", person=person, day=self.office.day(-15))

    def _shared_numbers(self):
        """Three numbers are each given to two people, so that each answer has one to settle."""
        watch = self.watch
        for machine, names in (
            (self.first, {"901": "Kiran Rao", "902": "Lata Iyer", "903": "Mohan Das"}),
            (self.second, {"901": "Nila Khan", "902": "Omar Sen", "903": "Pia Menon"}),
        ):
            for staff, name in names.items():
                terminal_of(machine).enrol(staff, name, fingers=1)
        terminal_of(self.first).enrol("904", "Ravi Nair", fingers=2)
        watch.page("who is on which machine", "/people/machines", "Read now")
        self.browser.open("/people/machines", q="Ravi")
        watch.form("  read them now", "Read now", "Ravi Nair")
        watch.page("people, with shared numbers", "/people", "Who is number 901?")
        watch.confirmed("  make two one", "Make them one", "Make them one person", "now one person")
        watch.form("  give one a new number", "Give the number", "(912)", number="912")
        today = str(self.first.clock().date())
        settled = watch.form("  say that one has left", "Save the last day", "left on", left=today)
        assert "Who is number" not in settled.text

    def _corrections(self):
        watch, date = self.watch, self.office.day(-3)
        person = self._open_person("Ravi Nair").path.rpartition("=")[2]
        watch.form("change a person", "Save", "Saved Ravi Nair", joined=self.office.day(0))
        self.browser.open("/day", person=person, day=date)
        added, why = "Added a punch of Ravi Nair", {"reason": "Forgot"}
        watch.form("add a forgotten punch", "Add the punch", added, time="09:00", **why)
        self.browser.open("/report", view="exceptions", staff="Ravi Nair", month=date[:7])
        watch.form("  add its exit from the report", "Add", added, time="17:00", **why)
        day = self.browser.open("/day", person=person, day=date)
        punch = re.search(r'value="(p\w{32})"', day.html)[1]
        watch.confirmed("  void one", "Void it", "Void the punch", "Voided", id=punch, **why)
        watch.form("  mark leave", "Mark the days", "Marked", mark="leave")
        watch.form("  set the day's shift", "Save the shift", "has Day on", shift="Day")

    def _staff_list(self):
        watch = self.watch
        for name, path, lines, expected in (
            ("people", "/people/import", "Emp Code,Name\n905,Sita Shah\n", "1 added"),
            (
                "a roster",
                "/roster/import",
                "Emp Code,2026-12-01,2026-12-02\n905,Day,Off\n",
                "2 changed",
            ),
        ):
            watch.page(f"the form for importing {name}", path, "Check the file")
            file = "list.csv", lines.encode()
            watch.form("  preview one row", "Check the file", expected, file=file)
            watch.form("  import it", "Import", expected)
        other = self._open_person("Ravi Nair").path.rpartition("=")[2]
        self._open_person("Sita Shah")
        watch.form("give a person another number", "Add the number", "915", numbers="915")
        self._open_person("Sita Shah")
        watch.confirmed(
            "  merge them", "Merge", "Make them one person", "now one person", into=other
        )

    def _carry_out(self, label, button, **typed):
        self.watch.form(label, button, "Go ahead", **typed)
        self.watch.form("  go ahead", "Go ahead")

    def _person_on_machines(self):
        on_second, users = {f"on {self.second.serial}": "on"}, terminal_of(self.second).users
        self._open_person("Ravi Nair")
        self._carry_out("plan to copy a person to a machine", "Plan the copy", **on_second)
        assert len(users.fingers_of("904")) == 2
        self._carry_out("plan to change them there", "Plan the change", pin="975312", **on_second)
        assert b"975312" in users.record("904")
        self._carry_out("plan to remove them from it", "Plan the removal", **on_second)
        assert "904" not in self.second.users
        self._carry_out("plan to add them to it", "Plan the addition", **on_second)
        assert "904" in self.second.users

    def _lose_people(self):
        """Half of them go, as a backup takes a smaller loss to be on purpose."""
        del self.first.users["901"], self.first.users["904"]
        self.watch.form("  back them up again", "Back up now", "The machine has lost 2")

    def _people_of_a_machine(self):
        watch = self.watch
        path = f"/machine/people?serial={self.first.serial}"
        watch.page("a machine's people and backup", path, "Restore people to it")
        watch.confirmed("  turn its backup on", "Turn on the backup", "Turn it on", "5 fingers")
        self._lose_people()
        plan = watch.form("  plan to restore them", "Plan the restore", "Ravi Nair")
        watch.page("  the plan", plan.path, "Go ahead")
        watch.form("  go ahead", "Go ahead")
        assert "904" in self.first.users
        self._lose_people()
        page = watch.confirmed("  let the lost go", "Let the lost people go", "Let them go")
        assert "The machine has lost" not in page.text
        watch.confirmed("  destroy it", "Turn it off", "Destroy the backup", "Turn on the backup")
        watch.post(
            "  cancel changes, with none waiting",
            path,
            "cancel_changes",
            "Cancelled 0",
            confirmed=1,
        )
        self._carry_out("plan to clear its log", "Plan the clearing")
        assert not self.first.records
