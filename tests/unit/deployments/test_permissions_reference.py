from ebbtide.deployments.permissions_reference import render
from ebbtide.tests.support.lab import ROOT


def test_the_docs_list_the_roles_and_policies_that_doctor_asks_for():
    pages = render(ROOT / "docs")
    assert {page.name for page in pages} == {"gcp.md", "kubernetes.md", "oci.md", "serving.md"}
    for page, content in pages.items():
        advice = "run: python -m ebbtide.deployments.permissions_reference docs"
        assert page.read_text("utf-8") == content, advice
