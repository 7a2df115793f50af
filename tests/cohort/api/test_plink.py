import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cohort.cli.main import main
from cohort.storage.covariates.people import read_covariates
from cohort.storage.covariates.saved import save_covariates
from cohort.storage.store.folder import Store
from tests.simulation import simulate, with_acquisition, write_out

PEOPLE, VARIANTS, EFFECT_ML = 1500, 40, 9


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The first variant enlarges the LV. Some people have a second visit, with a value that mustn't be used."""
    root, rng = tmp_path_factory.mktemp("plink"), np.random.default_rng(7)
    genotypes = rng.binomial(2, 0.3, (VARIANTS, PEOPLE))
    first = with_acquisition(simulate(PEOPLE, troubled=0.05))
    first["lv_edv_ml"] += EFFECT_ML * genotypes[0]
    first.loc[0, ["status", "lv_gls_pct"]] = "ok", -9.0
    repeats = first.query("status == 'ok'")[:50].assign(visit=3, lv_edv_ml=700.0)
    out, covariates = write_out(root, pd.concat([repeats, first]), regional=first[:0][["subject_id"]])
    save_covariates(Store.open(out), read_covariates(covariates))
    calls = np.array(["0/0", "0/1", "1/1"])[genotypes]
    lines = [
        "##fileformat=VCFv4.2",
        "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *first["subject_id"]]),
    ]
    lines += ["\t".join([f"1\t{n + 1}\tv{n}\tA\tG\t.\t.\t.\tGT", *row]) for n, row in enumerate(calls)]
    (root / "genotypes.vcf").write_text("\n".join(lines) + "\n")
    return root, out, first


def exported(out, folder, *options):
    assert main(["export", str(out), "--plink", str(folder / "heart.tsv"), *options]) == 0
    return folder / "heart.tsv", folder / "heart_covariates.tsv"


def test_each_person_has_one_row_with_their_first_sound_visit(study, tmp_path, capsys):
    _, out, first = study
    files = exported(out, tmp_path)
    assert capsys.readouterr().out == f"Exported {(first['status'] == 'ok').sum()} visits\n"
    table, covariates = (pd.read_csv(file, sep="\t", dtype={"IID": str}).set_index("IID") for file in files)
    expected = first.set_index("subject_id").eval("lv_edv_ml.where(status == 'ok')")
    np.testing.assert_allclose(table["lv_edv_ml"][expected.index], expected)
    assert (
        len(table) == PEOPLE
        and files[0].read_text().startswith("FID\tIID\t")
        and "\tNA\t" in files[0].read_text()
    )
    # The second scanner is left out: with the third, it is the second centre.
    assert list(covariates) == [
        "FID",
        "sex_male",
        "age_z",
        "height_z",
        "weight_z",
        "centre_2",
        "scanner_2",
    ]
    ranked = pd.read_csv(exported(out, tmp_path, "--inverse-normal")[0], sep="\t")["lv_esv_ml"]
    raw = table["lv_esv_ml"].dropna()
    np.testing.assert_allclose(
        ranked.dropna(), stats.norm.ppf((raw.rank() - 3 / 8) / (len(raw) + 1 / 4)), atol=1e-7
    )


@pytest.mark.parametrize("inverse_normal", [False, True])
def test_plink2_finds_a_planted_effect(study, tmp_path, inverse_normal):
    if not shutil.which("plink2"):
        pytest.skip("there is no plink2 on PATH")
    root, out, first = study
    phenotypes, covariates = exported(out, tmp_path, *["--inverse-normal"] * inverse_normal)
    command = ["plink2", "--vcf", root / "genotypes.vcf", "--double-id", "--threads", "1", "--memory", "640"]
    command += [
        "--pheno",
        phenotypes,
        "--covar",
        covariates,
        "--glm",
        "hide-covar",
        "--out",
        tmp_path / "gwas",
    ]
    subprocess.run(command, check=True, capture_output=True)
    found = pd.read_csv(tmp_path / "gwas.lv_edv_ml.glm.linear", sep="\t")
    assert found["P"][0] < 5e-8 and found["P"][1:].min() > 1e-4
    assert inverse_normal or found["BETA"][0] == pytest.approx(EFFECT_ML, abs=2.5 * found["SE"][0])
    strain = pd.read_csv(tmp_path / "gwas.lv_gls_pct.glm.linear", sep="\t")
    assert strain["OBS_CT"][0] == (first["status"] == "ok").sum()  # PLINK takes a plain -9 as missing.
