from html.parser import HTMLParser

from smt.report import Comparison, Difference, SystemScore, write_report

MARKUP = '<script>x</script><img src="a"> $a_$ &amp;'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert all(value.startswith("#") for name, value in attributes if "href" in name)

    def handle_data(self, data):
        self.texts.append((self.tags[-1] if self.tags else None, data))


def page_of(tmp_path, report):
    write_report(tmp_path / "page.html", report)
    return Page((tmp_path / "page.html").read_text())


def test_all_text_stays_text(tmp_path):
    rows = [
        SystemScore("base", 1, is_yardstick=True),
        SystemScore(MARKUP, 2, (1, 3), [MARKUP], curve=[1, 2]),
    ]
    changes = [Difference("a b", f"a {MARKUP}", MARKUP, MARKUP, MARKUP)]
    report = Comparison(MARKUP, "BLEU", rows, [MARKUP], [MARKUP], MARKUP, [(MARKUP, -1)], changes)
    page = page_of(tmp_path, report)
    assert not {"script", "img", "link"} & set(page.tags)
    assert page.tags.count("svg") == 2
    assert {("del", "b"), ("ins", MARKUP), ("td", MARKUP), ("dd", MARKUP)} <= set(page.texts)


def test_a_bare_report(tmp_path):
    report = Comparison("Title", "Accuracy", [SystemScore("only", 66.666)])
    assert page_of(tmp_path, report).tags.count("svg") == 1
    assert report.table().splitlines() == [
        "| System | Accuracy |",
        "| ------ | -------: |",
        "| only   |    66.67 |",
    ]
