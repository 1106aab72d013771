class Checked(dict):
    """Each finding by its link."""

    def __init__(self, findings):
        super().__init__((finding["link"], finding) for finding in findings)

    @property
    def failures(self):
        return {link: finding["facts"] for link, finding in self.items() if finding["state"] == "fail"}

    def states(self, *links):
        return [self[link]["state"] for link in links]
